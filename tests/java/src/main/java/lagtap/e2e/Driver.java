package lagtap.e2e;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/**
 * Hosts brokers and clients for the Rust tests, which would otherwise spend most of their time starting JVMs.
 *
 * <p>Each line of standard input is a request, and is answered by one line with the same id, in any order:
 * <pre>
 * {"id":1,"new":"RemoteConsumer","args":[{"group.id":"g"}]}   makes an object, known from now on as 1
 * {"id":2,"target":1,"method":"poll","args":[100]}            calls one of its public methods
 * {"id":2,"value":[]}  or  {"id":2,"error":"TimeoutException: ..."}
 * </pre>
 * Any public class of this package can be made. Jackson converts arguments and results, so methods can't be overloaded.
 */
public final class Driver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Map<Long, Object> OBJECTS = new ConcurrentHashMap<>();

    private Driver() {
    }

    /** Serves until standard input ends. */
    public static void main(String[] args) throws IOException {
        PrintStream replies = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        System.setOut(System.err);
        ExecutorService threads = Executors.newCachedThreadPool();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            JsonNode request = JSON.readTree(line);
            threads.execute(() -> {
                replies.println(answer(request));
                replies.flush();
            });
        }
        Runtime.getRuntime().halt(0);
    }

    private static JsonNode answer(JsonNode request) {
        var reply = JSON.createObjectNode().put("id", request.get("id").asLong());
        try {
            reply.set("value", JSON.valueToTree(serve(request)));
        } catch (ReflectiveOperationException | RuntimeException failure) {
            reply.put("error", describe(failure));
        }
        return reply;
    }

    private static Object serve(JsonNode request) throws ReflectiveOperationException {
        if (request.has("new")) {
            Class<?> type = Class.forName("lagtap.e2e." + request.get("new").asText());
            Constructor<?> constructor = type.getConstructors()[0];
            OBJECTS.put(request.get("id").asLong(), constructor.newInstance(arguments(constructor, request)));
            return null;
        }
        long id = request.get("target").asLong();
        String name = request.get("method").asText();
        Object target = name.equals("close") ? OBJECTS.remove(id) : OBJECTS.get(id);
        if (target == null) {
            throw new IllegalStateException("already closed");
        }
        Method method = Arrays.stream(target.getClass().getMethods())
                .filter(candidate -> candidate.getName().equals(name))
                .findFirst()
                .orElseThrow(() -> new NoSuchMethodException(name));
        return method.invoke(target, arguments(method, request));
    }

    private static Object[] arguments(Executable callee, JsonNode request) {
        Type[] types = callee.getGenericParameterTypes();
        Object[] values = new Object[types.length];
        Arrays.setAll(values, i -> JSON.convertValue(request.get("args").get(i), JSON.constructType(types[i])));
        return values;
    }

    static Object object(long id) {
        return OBJECTS.get(id);
    }

    /** The exception and its causes on one line, without the wrappers that say nothing. */
    static String describe(Throwable failure) {
        Throwable cause = failure.getCause();
        if (failure instanceof InvocationTargetException || failure instanceof ExecutionException
                || failure instanceof CompletionException) {
            return describe(cause);
        }
        String text = failure.getClass().getSimpleName() + ": " + failure.getMessage();
        return cause == null ? text : text + "; " + describe(cause);
    }
}
