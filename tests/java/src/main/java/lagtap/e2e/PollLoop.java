package lagtap.e2e;

import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The textbook consumer: it polls, processes and commits, and commits again before it gives a partition up. */
public final class PollLoop {
    /** Who commits, and whether the loop waits for the answer. */
    public enum Commits { AUTO, SYNC, ASYNC }

    /** How it works. Unless resumeAt is null, it starts each partition there, whatever the group has committed. */
    public record Habits(Commits commits, long millisPerRecord, Long resumeAt) { }

    private final KafkaConsumer<String, String> consumer;
    private final Habits habits;
    private final Thread thread;
    private final Queue<Received> processed = new ConcurrentLinkedQueue<>();
    private volatile int held;
    private volatile boolean closing;
    private volatile boolean uncommitted;

    public PollLoop(Map<String, Object> properties, String topic, Habits habits) {
        this.habits = habits;
        properties.put("enable.auto.commit", habits.commits() == Commits.AUTO);
        consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer());
        thread = new Thread(() -> run(topic));
        thread.start();
    }

    public List<Received> processed() {
        return List.copyOf(processed);
    }

    /** How many partitions it holds. */
    public int held() {
        return held;
    }

    /** Leaves the group, and gives all that it has processed. */
    public List<Received> stop() throws InterruptedException {
        close();
        return processed();
    }

    public void close() throws InterruptedException {
        closing = true;
        thread.join();
    }

    private void run(String topic) {
        try (consumer) {
            consumer.subscribe(List.of(topic), new HandOver());
            while (!closing) {
                consumer.poll(Duration.ofMillis(200)).forEach(this::process);
                held = consumer.assignment().size();
                if (uncommitted) {
                    commit(habits.commits());
                }
            }
        }
    }

    private void process(ConsumerRecord<String, String> record) {
        LockSupport.parkNanos(Duration.ofMillis(habits.millisPerRecord()).toNanos());
        processed.add(Received.of(record));
        uncommitted = habits.commits() != Commits.AUTO;
    }

    private void commit(Commits how) {
        uncommitted = false;
        try {
            if (how == Commits.ASYNC) {
                consumer.commitAsync((offsets, failure) -> uncommitted |= failure != null);
            } else {
                consumer.commitSync();
            }
        } catch (RebalanceInProgressException | CommitFailedException refused) {
            uncommitted = true;
        }
    }

    private final class HandOver implements ConsumerRebalanceListener {
        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            if (habits.commits() != Commits.AUTO) {
                commit(Commits.SYNC);
            }
        }

        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            if (habits.resumeAt() != null) {
                partitions.forEach(partition -> consumer.seek(partition, habits.resumeAt()));
            }
        }
    }
}
