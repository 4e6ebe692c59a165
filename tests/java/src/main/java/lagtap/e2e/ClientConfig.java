package lagtap.e2e;

import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.utils.Utils;

/** A properties file, read as Kafka's command-line tools read it. */
public final class ClientConfig {
    private final String file;

    public ClientConfig(String file) {
        this.file = file;
    }

    /** Connects with the file's settings, and gives the cluster id. */
    public String connect() throws IOException, InterruptedException, ExecutionException {
        Admin admin = Admin.create(Utils.loadProps(file));
        try {
            return admin.describeCluster().clusterId().get();
        } finally {
            admin.close(Duration.ZERO);
        }
    }
}
