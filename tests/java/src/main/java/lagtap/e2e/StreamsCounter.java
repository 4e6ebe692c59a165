package lagtap.e2e;

import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.Stores;

/**
 * A Kafka Streams application that counts records by value, through the topic APPLICATION-values-repartition. Its store
 * is in memory, so each start restores it from APPLICATION-counts-changelog.
 */
public final class StreamsCounter {
    private final KafkaStreams streams;
    private final AtomicLong highestCount = new AtomicLong();
    private final AtomicLong restored = new AtomicLong();

    public StreamsCounter(Map<String, Object> properties, String topic) {
        var builder = new StreamsBuilder();
        builder.stream(topic, Consumed.with(Serdes.String(), Serdes.String()))
                .groupBy((key, value) -> value, Grouped.with("values", Serdes.String(), Serdes.String()))
                .count(Materialized.as(Stores.inMemoryKeyValueStore("counts")))
                .toStream()
                .foreach((value, count) -> highestCount.accumulateAndGet(count, Math::max));
        streams = new KafkaStreams(builder.build(), new StreamsConfig(properties));
        streams.setGlobalStateRestoreListener(new Restores());
        streams.start();
    }

    public long highestCount() {
        return highestCount.get();
    }

    /** How many records it has read back from the changelog. */
    public long restored() {
        return restored.get();
    }

    public void close() {
        streams.close();
    }

    private final class Restores implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition partition, String store, long from, long to) {
        }

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long end, long count) {
            restored.addAndGet(count);
        }

        @Override
        public void onRestoreEnd(TopicPartition partition, String store, long count) {
        }
    }
}
