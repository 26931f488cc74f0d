package peer;

import java.time.LocalDate;
import javax.sql.DataSource;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.database.builder.JdbcCursorItemReaderBuilder;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.transaction.PlatformTransactionManager;

/** The work of bench/flows/export.js. */
@Configuration(proxyBeanMethods = false)
class ExportJob {
  @Bean
  Job export(JobRepository repository, PlatformTransactionManager transactions, DataSource database,
      @Value("${file}") String file, @Value("${chunk}") int chunk) {
    var reader = new JdbcCursorItemReaderBuilder<Payment>()
        .name("table")
        .dataSource(database)
        // A restart skips the rows that were counted, so their order must be fixed.
        .sql("SELECT " + Formats.COLUMNS + " FROM payments ORDER BY id")
        // PostgreSQL's driver fetches in parts only within a transaction.
        .connectionAutoCommit(false)
        .fetchSize(chunk)
        .rowMapper((row, index) -> new Payment(row.getLong(1), row.getObject(2, LocalDate.class), row.getString(3),
            row.getBigDecimal(4), row.getInt(5), row.getString(6)))
        .build();
    var step = new StepBuilder("export", repository)
        .<Payment, Payment>chunk(chunk)
        .transactionManager(transactions)
        .reader(reader)
        .writer(Formats.csvWriter(file))
        .build();
    return new JobBuilder("export", repository).start(step).build();
  }
}
