// Package contract is the command line and the output that all client programs share: see ../../README.md.
package contract

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
)

// Trigger is the value at which most bugs start.
const Trigger = 19

// Job is what the command line asks for.
type Job struct {
	Bootstrap, Topic, Group string
	Healthy                 bool
	Settings                []string
}

// Begin prints the version of the client's module, and returns a context that ends with standard input.
func Begin(module, bug string) (context.Context, Job) {
	if len(os.Args) < 5 || (os.Args[4] != "healthy" && os.Args[4] != bug) {
		log.Fatalf("usage: %s BOOTSTRAP TOPIC GROUP healthy|%s [KEY=VALUE...]", os.Args[0], bug)
	}
	build, _ := debug.ReadBuildInfo()
	for _, dependency := range build.Deps {
		if dependency.Path == module {
			fmt.Println("version", dependency.Version[1:])
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	return ctx, Job{os.Args[1], os.Args[2], os.Args[3], os.Args[4] == "healthy", os.Args[5:]}
}

// Check ends the program on an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
