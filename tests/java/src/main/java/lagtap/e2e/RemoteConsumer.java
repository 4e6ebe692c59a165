package lagtap.e2e;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetCommitCallback;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A KafkaConsumer on a thread of its own, which polls either when told to or between all other calls. */
public final class RemoteConsumer {
    /** What the background loop does. */
    public enum Loop { OFF, POLL, POLL_AND_COMMIT }

    /** How long one background poll may keep another call waiting. */
    private static final Duration TURN = Duration.ofMillis(100);

    private final ExecutorService thread = Executors.newSingleThreadExecutor();
    private final KafkaConsumer<String, String> consumer;
    private final List<Received> received = new ArrayList<>();
    private final List<String> errors = new ArrayList<>();
    private Loop loop = Loop.OFF;
    private boolean turnQueued;

    public RemoteConsumer(Map<String, Object> properties) {
        consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer());
    }

    public void subscribe(List<String> topics) {
        run(client -> client.subscribe(topics));
    }

    public void unsubscribe() {
        run(KafkaConsumer::unsubscribe);
    }

    public void assign(String topic, List<Integer> partitions) {
        run(client -> client.assign(named(topic, partitions)));
    }

    public List<List<Object>> assignment() {
        return get(() -> consumer.assignment().stream().map(p -> List.<Object>of(p.topic(), p.partition())).toList());
    }

    public List<Received> poll(long millis) {
        return get(() -> pollOnce(Duration.ofMillis(millis)));
    }

    public void loop(Loop wanted) {
        run(client -> {
            loop = wanted;
            queueTurn();
        });
    }

    public List<Received> received() {
        return get(() -> List.copyOf(received));
    }

    /** What background polls and asynchronous commits have failed with. */
    public List<String> errors() {
        return get(() -> List.copyOf(errors));
    }

    public void seek(At to) {
        run(client -> client.seek(new TopicPartition(to.topic(), to.partition()), to.offset()));
    }

    public long position(String topic, int partition) {
        return get(() -> consumer.position(new TopicPartition(topic, partition)));
    }

    public void pause(String topic, List<Integer> partitions) {
        run(client -> client.pause(named(topic, partitions)));
    }

    public void resume(String topic, List<Integer> partitions) {
        run(client -> client.resume(named(topic, partitions)));
    }

    /** Commits the given offsets, or the consumer's positions if they are null. */
    public void commitSync(List<At> offsets) {
        run(offsets == null ? KafkaConsumer::commitSync : client -> client.commitSync(At.commits(offsets)));
    }

    public void commitAsync(List<At> offsets) {
        OffsetCommitCallback done = (committed, failure) -> {
            if (failure != null) {
                errors.add(Driver.describe(failure));
            }
        };
        run(offsets == null ? client -> client.commitAsync(done)
                : client -> client.commitAsync(At.commits(offsets), done));
    }

    public void enforceRebalance() {
        run(KafkaConsumer::enforceRebalance);
    }

    /** The client-wide value of one of the client's own metrics, such as connection-close-total. */
    public Object metric(String name) {
        return consumer.metrics().entrySet().stream()
                .filter(entry -> entry.getKey().name().equals(name) && entry.getKey().tags().size() == 1)
                .map(entry -> entry.getValue().metricValue())
                .findFirst()
                .orElseThrow(() -> new IllegalArgumentException("no metric " + name));
    }

    public void close() {
        try {
            run(client -> {
                loop = Loop.OFF;
                client.close();
            });
        } finally {
            thread.shutdown();
        }
    }

    ConsumerGroupMetadata groupMetadata() {
        return get(consumer::groupMetadata);
    }

    private List<Received> pollOnce(Duration timeout) {
        List<Received> records = new ArrayList<>();
        consumer.poll(timeout).forEach(record -> records.add(Received.of(record)));
        received.addAll(records);
        return records;
    }

    private void queueTurn() {
        if (loop != Loop.OFF && !turnQueued) {
            turnQueued = true;
            thread.execute(this::turn);
        }
    }

    private void turn() {
        turnQueued = false;
        try {
            if (loop != Loop.OFF && !pollOnce(TURN).isEmpty() && loop == Loop.POLL_AND_COMMIT) {
                consumer.commitSync();
            }
        } catch (IllegalStateException unsubscribed) {
            errors.add(Driver.describe(unsubscribed));
            loop = Loop.OFF;
        } catch (RuntimeException failure) {
            errors.add(Driver.describe(failure));
        }
        queueTurn();
    }

    private static List<TopicPartition> named(String topic, List<Integer> partitions) {
        return partitions.stream().map(partition -> new TopicPartition(topic, partition)).toList();
    }

    private void run(Consumer<KafkaConsumer<String, String>> action) {
        get(() -> {
            action.accept(consumer);
            return null;
        });
    }

    private <T> T get(Callable<T> action) {
        try {
            return thread.submit(action).get();
        } catch (ExecutionException failure) {
            throw failure.getCause() instanceof RuntimeException cause ? cause : new IllegalStateException(failure);
        } catch (InterruptedException | RejectedExecutionException failure) {
            throw new IllegalStateException(failure);
        }
    }
}
