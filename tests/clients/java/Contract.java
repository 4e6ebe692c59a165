import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The command line and the output that all client programs share: see ../README.md. */
record Contract(String topic, String group, String behaviour, Properties settings, CompletableFuture<Void> stop) {
    static final int TRIGGER = 19;

    static Contract begin(String[] args, String... bugs) {
        if (!args[3].equals("healthy") && !List.of(bugs).contains(args[3])) {
            throw new IllegalArgumentException("unknown behaviour " + args[3]);
        }
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        Arrays.stream(args).skip(4).map(pair -> pair.split("=", 2)).forEach(pair -> settings.put(pair[0], pair[1]));
        say("version", clientVersion());
        return new Contract(args[1], args[2], args[3], settings, CompletableFuture.runAsync(Contract::drainInput));
    }

    boolean healthy() {
        return behaviour.equals("healthy");
    }

    Properties consumerSettings() {
        settings.put("group.id", group);
        settings.put("key.deserializer", StringDeserializer.class.getName());
        settings.put("value.deserializer", StringDeserializer.class.getName());
        return settings;
    }

    static void say(Object... words) {
        System.out.println(Arrays.stream(words).map(String::valueOf).collect(Collectors.joining(" ")));
    }

    private static String clientVersion() {
        try (var file = Contract.class.getResourceAsStream("/kafka/kafka-version.properties")) {
            var release = new Properties();
            release.load(file);
            return release.getProperty("version");
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static void drainInput() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
