package lagtap.e2e;

import org.apache.kafka.clients.consumer.ConsumerRecord;

/** A record as the application got it. */
public record Received(String topic, int partition, long offset, long timestamp, String key, String value) {
    static Received of(ConsumerRecord<String, String> from) {
        return new Received(from.topic(), from.partition(), from.offset(), from.timestamp(), from.key(), from.value());
    }
}
