import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.TopicPartition;

/** A consumer that compiles against any Java client from 0.9 on. */
public final class Consume {
    public static void main(String[] args) throws ReflectiveOperationException {
        var job = Contract.begin(args, "commit-last", "stop-committing", "commit-ahead");
        var settings = job.consumerSettings();
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", String.valueOf(job.healthy()));
        try (var consumer = new KafkaConsumer<String, String>(settings)) {
            consumer.subscribe(List.of(job.topic()));
            while (!job.stop().isDone()) {
                if (settings.containsKey("client.rack")) {
                    sayReplicas(consumer);
                }
                for (var polled : poll(consumer)) {
                    var record = (ConsumerRecord<?, ?>) polled;
                    Contract.say("record", record.partition(), record.offset(), record.value());
                    Long offset = ownCommit(job.behaviour(), record);
                    if (offset != null) {
                        var partition = new TopicPartition(job.topic(), record.partition());
                        consumer.commitSync(Map.of(partition, new OffsetAndMetadata(offset)));
                        Contract.say("commit", record.partition(), offset);
                    }
                }
            }
        }
    }

    // Before 1.0 a metric has no metricValue(), and no follower to name either.
    private static void sayReplicas(KafkaConsumer<?, ?> consumer) throws ReflectiveOperationException {
        for (var metric : List.copyOf(consumer.metrics().values())) {
            if (metric.metricName().name().equals("preferred-read-replica")) {
                var broker = Metric.class.getMethod("metricValue").invoke(metric);
                Contract.say("replica", metric.metricName().tags().get("partition"), broker);
            }
        }
    }

    private static Long ownCommit(String behaviour, ConsumerRecord<?, ?> record) {
        int value = Integer.parseInt((String) record.value());
        return switch (behaviour) {
            case "commit-last" -> record.offset();
            case "stop-committing" -> value <= Contract.TRIGGER ? record.offset() + 1 : null;
            case "commit-ahead" -> value == Contract.TRIGGER ? record.offset() + 1001 : null;
            default -> null;
        };
    }

    /** The timeout is a long until 2.0, and a Duration from 4.0. */
    private static ConsumerRecords<?, ?> poll(KafkaConsumer<?, ?> consumer) throws ReflectiveOperationException {
        try {
            var poll = KafkaConsumer.class.getMethod("poll", Duration.class);
            return (ConsumerRecords<?, ?>) poll.invoke(consumer, Duration.ofMillis(200));
        } catch (NoSuchMethodException old) {
            return (ConsumerRecords<?, ?>) KafkaConsumer.class.getMethod("poll", long.class).invoke(consumer, 200L);
        }
    }
}
