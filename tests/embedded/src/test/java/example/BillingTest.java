package example;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.kafka.test.context.EmbeddedKafka;
import org.springframework.kafka.test.utils.KafkaTestUtils;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.junit.jupiter.SpringJUnitConfig;

/** An ordinary test, which knows nothing of lagtap, and passes with or without the bug. */
@SpringJUnitConfig(Billing.class)
@EmbeddedKafka(topics = "orders", partitions = 1)
@DirtiesContext
class BillingTest {
    @Test
    void everyOrderIsSeen(@Autowired EmbeddedKafkaBroker broker, @Autowired Billing billing) throws Exception {
        var orders = List.of("real-1", "real-2", "test-1", "test-2", "test-3");
        try (var producer = new KafkaProducer<Integer, String>(KafkaTestUtils.producerProps(broker))) {
            orders.forEach(order -> producer.send(new ProducerRecord<>("orders", order)));
        }
        for (String order : orders) {
            assertEquals(order, billing.seen().poll(90, TimeUnit.SECONDS));
        }
    }
}
