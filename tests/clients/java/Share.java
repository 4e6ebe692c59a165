import java.time.Duration;
import java.util.List;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;

/** A member of a share group (KIP-932). Each poll acknowledges the records of the one before. */
public final class Share {
    public static void main(String[] args) {
        var job = Contract.begin(args);
        try (var consumer = new KafkaShareConsumer<String, String>(job.consumerSettings())) {
            consumer.subscribe(List.of(job.topic()));
            while (!job.stop().isDone()) {
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    Contract.say("record", record.partition(), record.offset(), record.value());
                }
            }
        }
    }
}
