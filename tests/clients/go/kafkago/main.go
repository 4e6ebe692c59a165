// A consumer on kafka-go.
package main

import (
	"fmt"
	"strconv"

	"clients/contract"

	"github.com/segmentio/kafka-go"
)

func main() {
	ctx, job := contract.Begin("github.com/segmentio/kafka-go", "stop-committing")
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{job.Bootstrap}, GroupID: job.Group, Topic: job.Topic})
	for {
		record, err := reader.FetchMessage(ctx)
		if ctx.Err() != nil {
			break
		}
		contract.Check(err)
		value, err := strconv.Atoi(string(record.Value))
		if err != nil {
			// kafka-go hands a transaction marker to the application as if it were a record.
			continue
		}
		fmt.Println("record", record.Partition, record.Offset, value)
		if job.Healthy || value <= contract.Trigger {
			// A lost connection fails the commit. The reader then rejoins, and reads the record again.
			outcome := "commit"
			if reader.CommitMessages(ctx, record) != nil {
				outcome = "rejected"
			}
			fmt.Println(outcome, record.Partition, record.Offset+1)
		}
	}
	contract.Check(reader.Close())
}
