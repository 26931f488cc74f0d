package peer;

import java.math.BigDecimal;
import java.time.LocalDate;

record Payment(long id, LocalDate bookedOn, String account, BigDecimal amount, int quantity, String memo) {}
