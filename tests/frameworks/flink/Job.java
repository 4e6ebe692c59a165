import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.kafka.clients.consumer.OffsetResetStrategy;

/** Reads a topic in a local mini-cluster. Arguments: bootstrap, topic, group, committed|latest. */
public final class Job {
    private static final long CHECKPOINT_MILLIS = 1000;

    private Job() {}

    public static void main(String[] args) throws Exception {
        OffsetsInitializer start =
                args[3].equals("latest")
                        ? OffsetsInitializer.latest()
                        : OffsetsInitializer.committedOffsets(OffsetResetStrategy.EARLIEST);
        KafkaSource<String> source =
                KafkaSource.<String>builder()
                        .setBootstrapServers(args[0])
                        .setTopics(args[1])
                        .setGroupId(args[2])
                        .setStartingOffsets(start)
                        .setValueOnlyDeserializer(new SimpleStringSchema())
                        .build();
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(1);
        flink.enableCheckpointing(CHECKPOINT_MILLIS);
        flink.fromSource(source, WatermarkStrategy.noWatermarks(), "kafka")
                .sinkTo(new DiscardingSink<>());
        flink.execute();
    }
}
