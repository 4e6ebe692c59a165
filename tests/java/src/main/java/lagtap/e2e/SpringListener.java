package lagtap.e2e;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.kafka.annotation.KafkaBootstrapConfiguration;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.support.Acknowledgment;

/**
 * A Spring application whose listener acknowledges by hand, behind a RecordFilterStrategy that drops each record whose
 * value starts with "drop". Unless ackDiscarded is set, nobody acknowledges those.
 */
public final class SpringListener {
    private final AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
    private final Handler handler = new Handler();
    private final AtomicLong dropped = new AtomicLong();

    /** The application's own code. */
    public static final class Handler {
        private final ConcurrentLinkedQueue<Received> handled = new ConcurrentLinkedQueue<>();

        @KafkaListener(topics = "${topic}")
        public void handle(ConsumerRecord<String, String> record, Acknowledgment acknowledgment) {
            handled.add(Received.of(record));
            acknowledgment.acknowledge();
        }
    }

    public SpringListener(Map<String, Object> properties, String topic, boolean ackDiscarded) {
        var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
        factory.setConsumerFactory(
                new DefaultKafkaConsumerFactory<>(properties, new StringDeserializer(), new StringDeserializer()));
        factory.getContainerProperties().setAckMode(ContainerProperties.AckMode.MANUAL);
        // Acknowledgements are committed between polls, and a poll on a quiet topic lasts 5 s by default.
        factory.getContainerProperties().setPollTimeout(200);
        factory.setRecordFilterStrategy(this::drops);
        factory.setAckDiscarded(ackDiscarded);

        context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("test", Map.of("topic", topic)));
        context.getBeanFactory().registerSingleton("kafkaListenerContainerFactory", factory);
        new KafkaBootstrapConfiguration().registerBeanDefinitions(null, context);
        context.registerBean(Handler.class, () -> handler);
        context.refresh();
    }

    private boolean drops(ConsumerRecord<String, String> record) {
        boolean drop = record.value().startsWith("drop");
        if (drop) {
            dropped.incrementAndGet();
        }
        return drop;
    }

    public List<Received> handled() {
        return List.copyOf(handler.handled);
    }

    public long dropped() {
        return dropped.get();
    }

    public void close() {
        context.close();
    }
}
