package lagtap.e2e;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Kafka's admin client: the oracle that lagtap's figures are compared with. */
public final class RemoteAdmin {
    /** Who holds a partition; the leader is null while there is none. */
    public record Placement(Integer leader, List<Integer> replicas, List<Integer> isr) { }

    private final Admin admin;

    public RemoteAdmin(Map<String, Object> properties) {
        admin = Admin.create(properties);
    }

    public List<Integer> brokers() {
        return ids(await(admin.describeCluster().nodes()));
    }

    /** Creates a topic with the given replicas for each of its partitions. */
    public void createTopic(String name, List<List<Integer>> replicas, Map<String, String> configs) {
        Map<Integer, List<Integer>> byPartition = new HashMap<>();
        replicas.forEach(nodes -> byPartition.put(byPartition.size(), nodes));
        await(admin.createTopics(List.of(new NewTopic(name, byPartition).configs(configs))).all());
    }

    public void deleteTopic(String name) {
        await(admin.deleteTopics(List.of(name)).all());
    }

    public Set<String> topics() {
        return await(admin.listTopics().names());
    }

    public void growTopic(String name, int partitions) {
        await(admin.createPartitions(Map.of(name, NewPartitions.increaseTo(partitions))).all());
    }

    public void configure(ConfigResource.Type type, String name, Map<String, String> configs) {
        List<AlterConfigOp> changes = new ArrayList<>();
        configs.forEach((k, v) -> changes.add(new AlterConfigOp(new ConfigEntry(k, v), AlterConfigOp.OpType.SET)));
        await(admin.incrementalAlterConfigs(Map.of(new ConfigResource(type, name), changes)).all());
    }

    /** Limits how many bytes a second are sent to the consumers with this client id. */
    public void limitFetches(String clientId, double bytesPerSecond) {
        var entity = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, clientId));
        var limit = new ClientQuotaAlteration.Op("consumer_byte_rate", bytesPerSecond);
        await(admin.alterClientQuotas(List.of(new ClientQuotaAlteration(entity, List.of(limit)))).all());
    }

    /** Lets everybody do all with the topic but read it. */
    public void denyRead(String topic) {
        var pattern = new ResourcePattern(ResourceType.TOPIC, topic, PatternType.LITERAL);
        var all = new AccessControlEntry("User:*", "*", AclOperation.ALL, AclPermissionType.ALLOW);
        var read = new AccessControlEntry("User:*", "*", AclOperation.READ, AclPermissionType.DENY);
        await(admin.createAcls(List.of(new AclBinding(pattern, all), new AclBinding(pattern, read))).all());
    }

    public void electUncleanly(String topic, int partition) {
        await(admin.electLeaders(ElectionType.UNCLEAN, Set.of(new TopicPartition(topic, partition))).all());
    }

    public List<Placement> placements(String topic) {
        return await(admin.describeTopics(List.of(topic)).allTopicNames()).get(topic).partitions().stream()
                .map(p -> new Placement(p.leader() == null ? null : p.leader().id(), ids(p.replicas()), ids(p.isr())))
                .toList();
    }

    public void reassign(String topic, int partition, List<Integer> replicas) {
        var wanted = Optional.of(new NewPartitionReassignment(replicas));
        await(admin.alterPartitionReassignments(Map.of(new TopicPartition(topic, partition), wanted)).all());
    }

    public void electPreferredLeader(String topic, int partition) {
        await(admin.electLeaders(ElectionType.PREFERRED, Set.of(new TopicPartition(topic, partition))).all());
    }

    public void deleteRecords(At before) {
        TopicPartition partition = new TopicPartition(before.topic(), before.partition());
        await(admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(before.offset()))).all());
    }

    /** The earliest or latest offset of each of the partitions, in their order. */
    public List<Long> listOffsets(String topic, List<Integer> partitions, boolean latest, IsolationLevel isolation) {
        List<TopicPartition> asked = partitions.stream().map(p -> new TopicPartition(topic, p)).toList();
        OffsetSpec spec = latest ? OffsetSpec.latest() : OffsetSpec.earliest();
        Map<TopicPartition, OffsetSpec> specs = asked.stream().collect(Collectors.toMap(p -> p, p -> spec));
        var found = await(admin.listOffsets(specs, new ListOffsetsOptions(isolation)).all());
        return asked.stream().map(partition -> found.get(partition).offset()).toList();
    }

    public List<At> groupOffsets(String group) {
        return await(admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata()).entrySet().stream()
                .filter(entry -> entry.getValue() != null)
                .map(entry -> new At(entry.getKey().topic(), entry.getKey().partition(), entry.getValue().offset()))
                .toList();
    }

    public void setGroupOffsets(String group, List<At> offsets) {
        await(admin.alterConsumerGroupOffsets(group, At.commits(offsets)).all());
    }

    public void deleteGroupOffset(String group, String topic, int partition) {
        await(admin.deleteConsumerGroupOffsets(group, Set.of(new TopicPartition(topic, partition))).all());
    }

    public void deleteGroups(List<String> groups) {
        await(admin.deleteConsumerGroups(groups).all());
    }

    public int groupMembers(String group) {
        return await(admin.describeConsumerGroups(List.of(group)).all()).get(group).members().size();
    }

    public void close() {
        admin.close(Duration.ZERO);
    }

    private static List<Integer> ids(Collection<Node> nodes) {
        return nodes.stream().map(Node::id).toList();
    }

    private static <T> T await(KafkaFuture<T> future) {
        return future.toCompletionStage().toCompletableFuture().join();
    }
}
