// A consumer on Sarama.
package main

import (
	"fmt"

	"clients/contract"

	"github.com/IBM/sarama"
)

type handler struct{ healthy bool }

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		fmt.Println("record", record.Partition, record.Offset, string(record.Value))
		if h.healthy {
			session.MarkMessage(record, "")
			continue
		}
		session.MarkOffset(record.Topic, record.Partition, record.Offset, "")
		session.Commit()
		fmt.Println("commit", record.Partition, record.Offset)
	}
	return nil
}

func main() {
	ctx, job := contract.Begin("github.com/IBM/sarama", "commit-last")
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = job.Healthy
	group, err := sarama.NewConsumerGroup([]string{job.Bootstrap}, job.Group, config)
	contract.Check(err)
	for ctx.Err() == nil {
		contract.Check(group.Consume(ctx, []string{job.Topic}, handler{job.Healthy}))
	}
	contract.Check(group.Close())
}
