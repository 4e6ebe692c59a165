package lagtap.e2e;

import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

/** An offset in a partition. */
public record At(String topic, int partition, long offset) {
    static Map<TopicPartition, OffsetAndMetadata> commits(List<At> offsets) {
        return offsets.stream().collect(Collectors.toMap(
                at -> new TopicPartition(at.topic, at.partition), at -> new OffsetAndMetadata(at.offset)));
    }
}
