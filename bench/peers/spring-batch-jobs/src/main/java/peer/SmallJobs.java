package peer;

import java.math.BigDecimal;
import java.sql.Date;
import java.text.DateFormat;
import java.text.NumberFormat;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import javax.sql.DataSource;
import org.springframework.batch.core.BatchStatus;
import org.springframework.batch.core.job.parameters.JobParametersBuilder;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.launch.JobOperator;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.database.builder.JdbcBatchItemWriterBuilder;
import org.springframework.batch.infrastructure.item.file.builder.FlatFileItemReaderBuilder;
import org.springframework.batch.infrastructure.item.file.transform.DefaultFieldSetFactory;
import org.springframework.batch.infrastructure.item.file.transform.DelimitedLineTokenizer;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.core.io.FileSystemResource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.PlatformTransactionManager;

/** The work of bench/flows/small-jobs.js. The rows and the repository share a database, and so each transaction. */
@SpringBootApplication(proxyBeanMethods = false)
public class SmallJobs {
  record Entry(long id, Date bookedOn, BigDecimal amount, String memo) {}

  static final DefaultFieldSetFactory FIELD_SETS =
      new DefaultFieldSetFactory(DateFormat.getDateInstance(), NumberFormat.getInstance());

  public static void main(String[] args) throws Exception {
    var context = SpringApplication.run(SmallJobs.class, args);
    var settings = context.getEnvironment();
    var jdbc = new JdbcTemplate(context.getBean(DataSource.class));
    jdbc.execute("CREATE TABLE entries (id BIGINT PRIMARY KEY, booked_on DATE, amount NUMERIC(12, 2), memo VARCHAR(100))");
    // These databases don't index foreign keys by themselves, and each job would scan the history of all before it.
    if (settings.getProperty("spring.datasource.url").matches("jdbc:(sqlite|postgresql):.*")) {
      jdbc.execute("CREATE INDEX by_instance ON BATCH_JOB_EXECUTION (JOB_INSTANCE_ID)");
      jdbc.execute("CREATE INDEX params_by_execution ON BATCH_JOB_EXECUTION_PARAMS (JOB_EXECUTION_ID)");
      jdbc.execute("CREATE INDEX steps_by_execution ON BATCH_STEP_EXECUTION (JOB_EXECUTION_ID)");
    }
    int warmUp = settings.getRequiredProperty("warm-up", Integer.class);
    runAll(context, 0, warmUp);
    long startedAt = System.nanoTime();
    runAll(context, warmUp, warmUp + settings.getRequiredProperty("jobs", Integer.class));
    double seconds = (System.nanoTime() - startedAt) / 1e9;
    var sums = jdbc.queryForObject(
        "SELECT count(*), sum(id) FROM entries", (row, n) -> "\"rows\":" + row.getLong(1) + ",\"sum\":" + row.getLong(2));
    System.out.println("{\"seconds\":" + seconds + "," + sums + "}");
    System.exit(SpringApplication.exit(context));
  }

  static void runAll(ApplicationContext context, int from, int to) throws Exception {
    var settings = context.getEnvironment();
    var threads = Executors.newFixedThreadPool(settings.getRequiredProperty("at-once", Integer.class));
    var folder = settings.getRequiredProperty("input");
    var launcher = new Launcher(context.getBean(JobOperator.class), context.getBean(JobRepository.class),
        context.getBean(PlatformTransactionManager.class), context.getBean(DataSource.class));
    var launches = IntStream.range(from, to).<Callable<BatchStatus>>mapToObj(n -> () -> launcher.run(folder + "/" + n + ".csv"));
    try {
      for (var ended : threads.invokeAll(launches.toList()))
        if (ended.get() != BatchStatus.COMPLETED) throw new IllegalStateException("a job ended as " + ended.get());
    } finally {
      threads.shutdown();
    }
  }

  record Launcher(JobOperator operator, JobRepository repository, PlatformTransactionManager transactions, DataSource database) {
    /** Building the job for each file costs less than a reader with step scope, which is a proxy. */
    BatchStatus run(String file) throws Exception {
      var tokenizer = new DelimitedLineTokenizer();
      // Otherwise each line makes its own two formats. They are never used, as the plain parsers are faster.
      tokenizer.setFieldSetFactory(FIELD_SETS);
      var reader = new FlatFileItemReaderBuilder<Entry>()
          .name("entries")
          .resource(new FileSystemResource(file))
          .linesToSkip(1)
          .lineTokenizer(tokenizer)
          .fieldSetMapper(cells -> new Entry(Long.parseLong(cells.readString(0)), Date.valueOf(cells.readString(1)),
              new BigDecimal(cells.readString(2)), cells.readString(3)))
          .build();
      var writer = new JdbcBatchItemWriterBuilder<Entry>()
          .dataSource(database)
          .sql("INSERT INTO entries VALUES (?, ?, ?, ?)")
          .itemPreparedStatementSetter((entry, statement) -> {
            statement.setLong(1, entry.id());
            statement.setDate(2, entry.bookedOn());
            statement.setBigDecimal(3, entry.amount());
            statement.setString(4, entry.memo());
          })
          .build();
      var step = new StepBuilder("load", repository)
          .<Entry, Entry>chunk(100)
          .transactionManager(transactions)
          .reader(reader)
          .writer(writer)
          .build();
      var job = new JobBuilder("entries", repository).start(step).build();
      return operator.start(job, new JobParametersBuilder().addString("file", file).toJobParameters()).getStatus();
    }
  }
}
