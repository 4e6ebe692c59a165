package lagtap.e2e;

/** The JVM itself. */
public final class Host {
    /** One environment variable, or null. */
    public String env(String name) {
        return System.getenv(name);
    }

    /** Ends the JVM at once, without closing any client. */
    public void exit(int status) {
        Runtime.getRuntime().halt(status);
    }
}
