package peer;

import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.JobExecution;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.listener.JobExecutionListener;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.support.AbstractItemCountingItemStreamItemReader;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.transaction.PlatformTransactionManager;

/** The work of bench/flows/formats.js. */
@Configuration(proxyBeanMethods = false)
class FormatJobs {
  private static final boolean IS_FIXED = "fixedWidth".equals(System.getProperty("format"));

  @Bean
  Job read(JobRepository repository, PlatformTransactionManager transactions, @Value("${file}") String file,
      @Value("${chunk}") int chunk) {
    var sums = new long[7];
    var step = new StepBuilder("read", repository)
        .<Payment, Payment>chunk(chunk)
        .transactionManager(transactions)
        .reader(IS_FIXED ? Formats.fixedReader(file) : Formats.csvReader(file))
        .writer(payments -> payments.forEach(payment -> add(sums, payment)))
        .build();
    var report = new JobExecutionListener() {
      @Override
      public void afterJob(JobExecution execution) {
        System.out.println(Arrays.stream(sums).mapToObj(Long::toString).collect(Collectors.joining(",")));
      }
    };
    return new JobBuilder("read", repository).listener(report).start(step).build();
  }

  @Bean
  Job write(JobRepository repository, PlatformTransactionManager transactions, @Value("${file}") String file,
      @Value("${chunk}") int chunk) {
    var payments = new Payments();
    payments.setName("payments");
    payments.setMaxItemCount(Integer.getInteger("count", 1));
    var step = new StepBuilder("write", repository)
        .<Payment, Payment>chunk(chunk)
        .transactionManager(transactions)
        .reader(payments)
        .writer(IS_FIXED ? Formats.fixedWriter(file) : Formats.csvWriter(file))
        .build();
    return new JobBuilder("write", repository).start(step).build();
  }

  private static void add(long[] sums, Payment payment) {
    sums[0]++;
    sums[1] += payment.id();
    sums[2] += payment.bookedOn().getDayOfMonth();
    sums[3] += payment.account().length();
    sums[4] += payment.amount().longValue();
    sums[5] += payment.quantity();
    sums[6] += payment.memo().length();
  }

  /** The rows of bench/formats/payments.js. */
  private static class Payments extends AbstractItemCountingItemStreamItemReader<Payment> {
    private static final String[] WORDS =
        {"rent", "invoice", "refund", "salary", "fee", "order", "transfer", "Geb\u00fchr"};

    private LocalDate[] days;

    @Override
    protected void doOpen() {
      days = IntStream.range(0, 1000).mapToObj(LocalDate.of(2024, 1, 1)::plusDays).toArray(LocalDate[]::new);
    }

    @Override
    protected Payment doRead() {
      int id = getCurrentItemCount();
      int mixed = (id * 0x9e3779b1) >>> 2;
      var memo = WORDS[(mixed >> 8) % 8] + ((mixed >> 12) % 20 == 0 ? ", \"late\"" : "") + " " + mixed % 999_979;
      return new Payment(id, days[mixed % 1000], "AC" + mixed % 999_983,
          BigDecimal.valueOf(mixed % 99_991 * 100L + mixed % 100, 2), mixed % 499, memo);
    }

    @Override
    protected void doClose() {}
  }
}
