package lagtap.e2e;

import com.yammer.metrics.core.Meter;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.server.metrics.KafkaYammerMetrics;

/** One Apache Kafka node, broker or controller: what kafka-storage.sh and kafka-server-start.sh would run. */
public final class Server {
    private final KafkaRaftServer server;

    /** Formats the node's storage unless that has been done, and returns once the node serves. */
    public Server(String configFile, List<String> formatOptions) throws IOException {
        List<String> format = new ArrayList<>(List.of("format", "--ignore-formatted", "--config", configFile));
        format.addAll(formatOptions);
        if (StorageTool.execute(format.toArray(String[]::new), System.err) != 0) {
            throw new IOException("could not format the storage of " + configFile);
        }
        server = new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(configFile), false), Time.SYSTEM);
        server.startup();
    }

    /** How many requests of each API all nodes in this JVM have served, by Kafka's own metrics. */
    public Map<String, Long> requestCounts() {
        Map<String, Long> counts = new TreeMap<>();
        KafkaYammerMetrics.defaultRegistry().allMetrics().forEach((name, metric) -> {
            // The scope reads request.API.version.N
            if (name.getName().equals("RequestsPerSec") && name.getScope().startsWith("request.")
                    && metric instanceof Meter meter) {
                counts.merge(name.getScope().split("\\.")[1], meter.count(), Long::sum);
            }
        });
        return counts;
    }

    /** A controlled shutdown. */
    public void close() {
        server.shutdown();
        server.awaitShutdown();
    }
}
