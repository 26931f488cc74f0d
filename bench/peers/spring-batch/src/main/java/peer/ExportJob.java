package peer;

import java.time.LocalDate;
import javax.sql.DataSource;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.database.builder.JdbcCursorItemReaderBuilder;
import org.springframework.batch.infrastructure.item.file.builder.FlatFileItemWriterBuilder;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.io.FileSystemResource;
import org.springframework.transaction.PlatformTransactionManager;

/** The work of bench/flows/export.js. */
@Configuration(proxyBeanMethods = false)
class ExportJob {
  private static final String COLUMNS = "id,booked_on,account,amount,quantity,memo";

  @Bean
  Job export(JobRepository repository, PlatformTransactionManager transactions, DataSource database,
      @Value("${file}") String file, @Value("${chunk}") int chunk) {
    var reader = new JdbcCursorItemReaderBuilder<Payment>()
        .name("table")
        .dataSource(database)
        // A restart skips the rows that were counted, so their order must be fixed.
        .sql("SELECT " + COLUMNS + " FROM payments ORDER BY id")
        // PostgreSQL's driver fetches in parts only within a transaction.
        .connectionAutoCommit(false)
        .fetchSize(chunk)
        .rowMapper((row, index) -> new Payment(row.getLong(1), row.getObject(2, LocalDate.class), row.getString(3),
            row.getBigDecimal(4), row.getInt(5), row.getString(6)))
        .build();
    var writer = new FlatFileItemWriterBuilder<Payment>()
        .name("csv")
        .resource(new FileSystemResource(file))
        .headerCallback(header -> header.write(COLUMNS))
        .lineAggregator(ExportJob::line)
        .build();
    var step = new StepBuilder("export", repository)
        .<Payment, Payment>chunk(chunk)
        .transactionManager(transactions)
        .reader(reader)
        .writer(writer)
        .build();
    return new JobBuilder("export", repository).start(step).build();
  }

  /** DelimitedLineAggregator doesn't escape the quotes within a field. */
  private static String line(Payment payment) {
    return payment.id() + "," + payment.bookedOn() + "," + cell(payment.account()) + "," + payment.amount() + ","
        + payment.quantity() + "," + cell(payment.memo());
  }

  private static String cell(String text) {
    boolean needsQuotes = text.contains(",") || text.contains("\"") || text.contains("\n") || text.contains("\r");
    return needsQuotes ? '"' + text.replace("\"", "\"\"") + '"' : text;
  }
}
