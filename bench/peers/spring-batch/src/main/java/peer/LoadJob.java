package peer;

import javax.sql.DataSource;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.database.JdbcBatchItemWriter;
import org.springframework.batch.infrastructure.item.database.builder.JdbcBatchItemWriterBuilder;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.transaction.PlatformTransactionManager;

/** The work of bench/flows/load.js. */
@Configuration(proxyBeanMethods = false)
class LoadJob {
  @Bean
  Job load(JobRepository repository, PlatformTransactionManager transactions, DataSource database,
      @Value("${file}") String file, @Value("${chunk}") int chunk) {
    var step = new StepBuilder("load", repository)
        .<Payment, Payment>chunk(chunk)
        .transactionManager(transactions)
        .reader(Formats.csvReader(file))
        .writer(writer(database))
        .build();
    return new JobBuilder("load", repository).start(step).build();
  }

  static JdbcBatchItemWriter<Payment> writer(DataSource database) {
    return new JdbcBatchItemWriterBuilder<Payment>()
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
  }
}
