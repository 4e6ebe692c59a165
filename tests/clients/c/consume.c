/* A consumer on an old librdkafka. See ../README.md for the command line and the output. */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char error[512];

static void die(const char *why) {
  fprintf(stderr, "%s\n", why);
  exit(1);
}

static void check(rd_kafka_resp_err_t code) {
  if (code) die(rd_kafka_err2str(code));
}

static void set(rd_kafka_conf_t *conf, const char *key, const char *value) {
  if (rd_kafka_conf_set(conf, key, value, error, sizeof error)) die(error);
}

static void commit_ahead(rd_kafka_t *consumer, const char *topic, const rd_kafka_message_t *record) {
  int64_t offset = record->offset + 1001;
  rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
  rd_kafka_topic_partition_list_add(list, topic, record->partition)->offset = offset;
  check(rd_kafka_commit(consumer, list, false));
  printf("commit %" PRId32 " %" PRId64 "\n", record->partition, offset);
  rd_kafka_topic_partition_list_destroy(list);
}

int main(int argc, char **argv) {
  if (argc < 5 || (strcmp(argv[4], "healthy") && strcmp(argv[4], "commit-ahead")))
    die("usage: consume BOOTSTRAP TOPIC GROUP healthy|commit-ahead [KEY=VALUE...]");
  bool healthy = !strcmp(argv[4], "healthy");
  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("version %s\n", rd_kafka_version_str());

  rd_kafka_conf_t *conf = rd_kafka_conf_new();
  set(conf, "bootstrap.servers", argv[1]);
  set(conf, "group.id", argv[3]);
  set(conf, "auto.offset.reset", "earliest");
  set(conf, "enable.auto.commit", healthy ? "true" : "false");
  for (int i = 5; i < argc; i++) {
    const char *key = strtok(argv[i], "=");
    set(conf, key, strtok(NULL, ""));
  }
  rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, error, sizeof error);
  if (!consumer) die(error);
  check(rd_kafka_poll_set_consumer(consumer));
  rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
  rd_kafka_topic_partition_list_add(topics, argv[2], RD_KAFKA_PARTITION_UA);
  check(rd_kafka_subscribe(consumer, topics));
  rd_kafka_topic_partition_list_destroy(topics);

  struct pollfd input = {.fd = 0, .events = POLLIN};
  while (poll(&input, 1, 0) == 0) {
    rd_kafka_message_t *record = rd_kafka_consumer_poll(consumer, 200);
    if (!record) continue;
    if (record->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      check(record->err);
      printf("record %" PRId32 " %" PRId64 " %.*s\n", record->partition, record->offset,
             (int)record->len, (const char *)record->payload);
      if (!healthy && record->len == 2 && !memcmp(record->payload, "19", 2))
        commit_ahead(consumer, argv[2], record);
    }
    rd_kafka_message_destroy(record);
  }
  /* No rd_kafka_destroy: the group is left by now, and old versions can hang in it. */
  check(rd_kafka_consumer_close(consumer));
  return 0;
}
