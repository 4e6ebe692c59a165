package lagtap.e2e;

import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.util.backoff.FixedBackOff;

/**
 * A Spring listener that throws twice on a record whose value is "flaky", and always on "poison". Spring seeks back and
 * tries again, and after so many retries skips the record.
 */
public final class SpringRetries {
    private final Queue<Long> attempts = new ConcurrentLinkedQueue<>();
    private final KafkaMessageListenerContainer<String, String> container;
    private final DefaultKafkaProducerFactory<String, String> producers;

    public SpringRetries(Map<String, Object> properties, String topic, long retries, boolean transactional) {
        var options = new ContainerProperties(topic);
        options.setMessageListener((MessageListener<String, String>) this::handle);
        options.setPollTimeout(200);
        producers = new DefaultKafkaProducerFactory<>(
                Map.of("bootstrap.servers", properties.get("bootstrap.servers")),
                new StringSerializer(), new StringSerializer());
        if (transactional) {
            producers.setTransactionIdPrefix(properties.get("group.id") + "-");
            options.setKafkaAwareTransactionManager(new KafkaTransactionManager<>(producers));
        }
        container = new KafkaMessageListenerContainer<>(
                new DefaultKafkaConsumerFactory<>(properties, new StringDeserializer(), new StringDeserializer()),
                options);
        var backOff = new FixedBackOff(100, retries);
        if (transactional) {
            container.setAfterRollbackProcessor(
                    new DefaultAfterRollbackProcessor<>(null, backOff, new KafkaTemplate<>(producers), true));
        } else {
            container.setCommonErrorHandler(new DefaultErrorHandler((record, failure) -> { }, backOff));
        }
        container.start();
    }

    private void handle(ConsumerRecord<String, String> record) {
        attempts.add(record.offset());
        long tries = attempts.stream().filter(offset -> offset == record.offset()).count();
        if (record.value().equals("poison") || record.value().equals("flaky") && tries <= 2) {
            throw new IllegalStateException(record.value());
        }
    }

    /** The offset of each record that the listener was called with. */
    public List<Long> attempts() {
        return List.copyOf(attempts);
    }

    public void close() {
        container.stop();
        producers.destroy();
    }
}
