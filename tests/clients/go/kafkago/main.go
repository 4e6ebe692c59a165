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
		fmt.Println("record", record.Partition, record.Offset, string(record.Value))
		if value, _ := strconv.Atoi(string(record.Value)); job.Healthy || value <= contract.Trigger {
			contract.Check(reader.CommitMessages(ctx, record))
			fmt.Println("commit", record.Partition, record.Offset+1)
		}
	}
	contract.Check(reader.Close())
}
