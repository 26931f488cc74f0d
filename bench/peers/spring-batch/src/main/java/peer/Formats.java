package peer;

import java.text.DateFormat;
import java.text.NumberFormat;
import java.time.LocalDate;
import org.springframework.batch.infrastructure.item.file.FlatFileItemReader;
import org.springframework.batch.infrastructure.item.file.FlatFileItemWriter;
import org.springframework.batch.infrastructure.item.file.builder.FlatFileItemReaderBuilder;
import org.springframework.batch.infrastructure.item.file.builder.FlatFileItemWriterBuilder;
import org.springframework.batch.infrastructure.item.file.transform.AbstractLineTokenizer;
import org.springframework.batch.infrastructure.item.file.transform.DefaultFieldSetFactory;
import org.springframework.batch.infrastructure.item.file.transform.DelimitedLineTokenizer;
import org.springframework.batch.infrastructure.item.file.transform.FixedLengthTokenizer;
import org.springframework.batch.infrastructure.item.file.transform.Range;
import org.springframework.core.io.FileSystemResource;

/** Files of payments. Fields are mapped by position, which needs no reflection. */
final class Formats {
  static final String COLUMNS = "id,booked_on,account,amount,quantity,memo";

  private Formats() {}

  static FlatFileItemReader<Payment> csvReader(String file) {
    return reader(file, new DelimitedLineTokenizer(), 1);
  }

  static FlatFileItemReader<Payment> fixedReader(String file) {
    var tokenizer = new FixedLengthTokenizer();
    tokenizer.setColumns(new Range(1, 8), new Range(9, 18), new Range(19, 26), new Range(27, 35), new Range(36, 39),
        new Range(40, 63));
    return reader(file, tokenizer, 0);
  }

  static FlatFileItemWriter<Payment> csvWriter(String file) {
    return writer(file).headerCallback(header -> header.write(COLUMNS)).lineAggregator(Formats::csvLine).build();
  }

  static FlatFileItemWriter<Payment> fixedWriter(String file) {
    return writer(file).lineAggregator(Formats::fixedLine).build();
  }

  private static FlatFileItemReader<Payment> reader(String file, AbstractLineTokenizer tokenizer, int headerLines) {
    // Otherwise each line makes its own two formats.
    tokenizer.setFieldSetFactory(new DefaultFieldSetFactory(DateFormat.getDateInstance(), NumberFormat.getInstance()));
    return new FlatFileItemReaderBuilder<Payment>()
        .name("file")
        .resource(new FileSystemResource(file))
        .linesToSkip(headerLines)
        .lineTokenizer(tokenizer)
        // These parsers are faster than readLong, readInt and readDate, which go through the formats.
        .fieldSetMapper(fields -> new Payment(Long.parseLong(fields.readString(0)),
            LocalDate.parse(fields.readString(1)), fields.readString(2), fields.readBigDecimal(3),
            Integer.parseInt(fields.readString(4)), fields.readString(5)))
        .build();
  }

  private static FlatFileItemWriterBuilder<Payment> writer(String file) {
    return new FlatFileItemWriterBuilder<Payment>().name("file").resource(new FileSystemResource(file));
  }

  /** DelimitedLineAggregator doesn't escape the quotes within a field. */
  private static String csvLine(Payment payment) {
    return payment.id() + "," + payment.bookedOn() + "," + cell(payment.account()) + "," + payment.amount() + ","
        + payment.quantity() + "," + cell(payment.memo());
  }

  private static String cell(String text) {
    boolean needsQuotes = text.contains(",") || text.contains("\"") || text.contains("\n") || text.contains("\r");
    return needsQuotes ? '"' + text.replace("\"", "\"\"") + '"' : text;
  }

  /** FormatterLineAggregator would parse its format again for each line. */
  private static String fixedLine(Payment payment) {
    return right(Long.toString(payment.id()), 8) + payment.bookedOn() + left(payment.account(), 8)
        + right(payment.amount().toString(), 9) + right(Integer.toString(payment.quantity()), 4)
        + left(payment.memo(), 24);
  }

  private static String left(String text, int width) {
    return text + " ".repeat(width - text.length());
  }

  private static String right(String text, int width) {
    return " ".repeat(width - text.length()) + text;
  }
}
