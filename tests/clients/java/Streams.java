import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/** A Streams application of two subtopologies. The second reads the topic GROUP-again-repartition. */
public final class Streams {
    private static final class Print extends ContextualFixedKeyProcessor<String, String, String> {
        @Override
        public void process(FixedKeyRecord<String, String> record) {
            var source = context().recordMetadata().orElseThrow();
            Contract.say("record", source.partition(), source.offset(), record.value());
            context().forward(record);
        }
    }

    public static void main(String[] args) {
        var job = Contract.begin(args);
        job.settings().put("application.id", job.group());
        var builder = new StreamsBuilder();
        builder.stream(job.topic(), Consumed.with(Serdes.String(), Serdes.String()))
                .processValues(Print::new)
                .selectKey((key, value) -> value)
                .repartition(Repartitioned.with(Serdes.String(), Serdes.String()).withName("again"))
                .foreach((key, value) -> { });
        try (var streams = new KafkaStreams(builder.build(), job.settings())) {
            streams.start();
            job.stop().join();
        }
    }
}
