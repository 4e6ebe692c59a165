import java.util.HashMap;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.AcknowledgingMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.adapter.FilteringMessageListenerAdapter;

/** A Spring Kafka container. Its bug is a filter in front of a listener that acknowledges by hand. */
public final class Spring {
    public static void main(String[] args) {
        var job = Contract.begin(args, "stop-committing");
        Contract.say("version", ContainerProperties.class.getPackage().getImplementationVersion());
        var settings = new HashMap<String, Object>();
        job.consumerSettings().forEach((key, value) -> settings.put((String) key, value));
        settings.put("auto.offset.reset", "earliest");

        var properties = new ContainerProperties(job.topic());
        AcknowledgingMessageListener<String, String> listener = (record, acknowledgment) -> {
            Contract.say("record", record.partition(), record.offset(), record.value());
            if (!job.healthy()) {
                acknowledgment.acknowledge();
                Contract.say("commit", record.partition(), record.offset() + 1);
            }
        };
        if (job.healthy()) {
            properties.setMessageListener(listener);
        } else {
            properties.setAckMode(ContainerProperties.AckMode.MANUAL_IMMEDIATE);
            properties.setMessageListener(new FilteringMessageListenerAdapter<>(listener, Spring::unwanted));
        }
        var container = new KafkaMessageListenerContainer<>(new DefaultKafkaConsumerFactory<>(settings), properties);
        container.start();
        job.stop().join();
        container.stop();
    }

    private static boolean unwanted(ConsumerRecord<String, String> record) {
        return Integer.parseInt(record.value()) > Contract.TRIGGER;
    }
}
