package peer;

import java.text.DateFormat;
import java.text.NumberFormat;
import java.time.LocalDate;
import javax.sql.DataSource;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.database.builder.JdbcBatchItemWriterBuilder;
import org.springframework.batch.infrastructure.item.file.builder.FlatFileItemReaderBuilder;
import org.springframework.batch.infrastructure.item.file.transform.DefaultFieldSetFactory;
import org.springframework.batch.infrastructure.item.file.transform.DelimitedLineTokenizer;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.io.FileSystemResource;
import org.springframework.transaction.PlatformTransactionManager;

/** The work of bench/flows/load.js. Fields are mapped by position, which needs no reflection. */
@Configuration(proxyBeanMethods = false)
class LoadJob {
  @Bean
  Job load(JobRepository repository, PlatformTransactionManager transactions, DataSource database,
      @Value("${file}") String file, @Value("${chunk}") int chunk) {
    var tokenizer = new DelimitedLineTokenizer();
    // Otherwise each line makes its own two formats.
    tokenizer.setFieldSetFactory(new DefaultFieldSetFactory(DateFormat.getDateInstance(), NumberFormat.getInstance()));
    var reader = new FlatFileItemReaderBuilder<Payment>()
        .name("csv")
        .resource(new FileSystemResource(file))
        .linesToSkip(1)
        .lineTokenizer(tokenizer)
        // These parsers are faster than readLong, readInt and readDate, which go through the formats.
        .fieldSetMapper(fields -> new Payment(Long.parseLong(fields.readString(0)),
            LocalDate.parse(fields.readString(1)), fields.readString(2), fields.readBigDecimal(3),
            Integer.parseInt(fields.readString(4)), fields.readString(5)))
        .build();
    var writer = new JdbcBatchItemWriterBuilder<Payment>()
        .dataSource(database)
        .sql("INSERT INTO payments (id, booked_on, account, amount, quantity, memo) VALUES (?, ?, ?, ?, ?, ?)")
        .itemPreparedStatementSetter((payment, statement) -> {
          statement.setLong(1, payment.id());
          statement.setObject(2, payment.bookedOn());
          statement.setString(3, payment.account());
          statement.setBigDecimal(4, payment.amount());
          statement.setInt(5, payment.quantity());
          statement.setString(6, payment.memo());
        })
        .build();
    var step = new StepBuilder("load", repository)
        .<Payment, Payment>chunk(chunk)
        .transactionManager(transactions)
        .reader(reader)
        .writer(writer)
        .build();
    return new JobBuilder("load", repository).start(step).build();
  }
}
