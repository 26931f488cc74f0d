package peer;

import java.io.PrintWriter;
import javax.sql.DataSource;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.JobExecution;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.listener.JobExecutionListener;
import org.springframework.batch.core.listener.SkipListener;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.file.FlatFileParseException;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.dao.DataAccessException;
import org.springframework.transaction.PlatformTransactionManager;

/** The work of bench/flows/bad-rows.js. Its rejects only go to a buffered stdout, where Millrace commits them. */
@Configuration(proxyBeanMethods = false)
class BadRowsJob {
  @Bean
  Job badRows(JobRepository repository, PlatformTransactionManager transactions, DataSource database,
      @Value("${file}") String file, @Value("${chunk}") int chunk) {
    var rejects = new PrintWriter(System.out);
    var step = new StepBuilder("badRows", repository)
        .<Payment, Payment>chunk(chunk)
        .transactionManager(transactions)
        .reader(Formats.csvReader(file))
        .writer(LoadJob.writer(database))
        .faultTolerant()
        .skipPolicy((error, count) -> error instanceof FlatFileParseException || error instanceof DataAccessException)
        .skipListener(new SkipListener<Payment, Payment>() {
          @Override
          public void onSkipInRead(Throwable error) {
            rejects.println("rejected: " + error.getMessage());
          }

          @Override
          public void onSkipInWrite(Payment payment, Throwable error) {
            rejects.println("rejected: " + payment);
          }
        })
        .build();
    return new JobBuilder("badRows", repository)
        .listener(new JobExecutionListener() {
          @Override
          public void afterJob(JobExecution execution) {
            rejects.flush();
          }
        })
        .start(step)
        .build();
  }
}
