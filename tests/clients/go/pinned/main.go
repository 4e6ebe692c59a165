// A consumer on franz-go that speaks no API beyond the version that a setting such as Fetch=7 gives.
// After each poll it writes a record to TOPIC-out, and commits.
package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"clients/contract"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func pinned(settings []string) *kversion.Versions {
	versions := kversion.Stable()
	for key := range int16(kmsg.MaxKey + 1) {
		for _, setting := range settings {
			if text, found := strings.CutPrefix(strings.ToLower(setting), strings.ToLower(kmsg.NameForKey(key))+"="); found {
				version, err := strconv.ParseInt(text, 10, 16)
				contract.Check(err)
				newest, _ := kversion.Stable().LookupMaxKeyVersion(key)
				versions.SetMaxKeyVersion(key, min(int16(version), newest))
			}
		}
	}
	return versions
}

func main() {
	ctx, job := contract.Begin("github.com/twmb/franz-go", "transactional")
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(job.Bootstrap, ",")...), kgo.ConsumerGroup(job.Group), kgo.ConsumeTopics(job.Topic),
		kgo.MaxVersions(pinned(job.Settings)), kgo.DisableAutoCommit(), kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1),
		kgo.HeartbeatInterval(100 * time.Millisecond), kgo.FetchMaxWait(200 * time.Millisecond), kgo.MetadataMinAge(100 * time.Millisecond),
	}
	if slices.Contains(job.Settings, "group.protocol=consumer") {
		options = append(options, kgo.ServerSideBalancer())
	}
	// The end of the input must not cut a commit short.
	forever := context.Background()
	var client *kgo.Client
	write := func() {
		contract.Check(client.ProduceSync(forever, &kgo.Record{Topic: job.Topic + "-out"}).FirstErr())
	}
	finish := func() {
		write()
		contract.Check(client.CommitUncommittedOffsets(forever))
	}
	if job.Healthy {
		var err error
		client, err = kgo.NewClient(options...)
		contract.Check(err)
	} else {
		session, err := kgo.NewGroupTransactSession(append(options, kgo.TransactionalID(job.Group))...)
		contract.Check(err)
		client = session.Client()
		finish = func() {
			contract.Check(session.Begin())
			write()
			_, err := session.End(forever, kgo.TryCommit)
			contract.Check(err)
		}
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		contract.Check(fetches.Err())
		for _, record := range fetches.Records() {
			fmt.Println("record", record.Partition, record.Offset, string(record.Value))
		}
		finish()
	}
}
