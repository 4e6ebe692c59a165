// A consumer on franz-go.
package main

import (
	"fmt"
	"slices"
	"strconv"

	"clients/contract"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	ctx, job := contract.Begin("github.com/twmb/franz-go", "late-commit")
	options := []kgo.Opt{kgo.SeedBrokers(job.Bootstrap), kgo.ConsumerGroup(job.Group), kgo.ConsumeTopics(job.Topic)}
	if !job.Healthy {
		options = append(options, kgo.DisableAutoCommit())
	}
	if slices.Contains(job.Settings, "group.protocol=consumer") {
		options = append(options, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(options...)
	contract.Check(err)
	defer client.Close()

	commit := func(record *kgo.Record) {
		contract.Check(client.CommitRecords(ctx, record))
		fmt.Println("commit", record.Partition, record.Offset+1)
	}
	late := map[int32]*kgo.Record{}
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		contract.Check(fetches.Err())
		for _, record := range fetches.Records() {
			fmt.Println("record", record.Partition, record.Offset, string(record.Value))
			switch value, _ := strconv.Atoi(string(record.Value)); {
			case job.Healthy:
			case value == 9:
				late[record.Partition] = record
			case value == contract.Trigger:
				commit(record)
				commit(late[record.Partition])
			default:
				commit(record)
			}
		}
	}
}
