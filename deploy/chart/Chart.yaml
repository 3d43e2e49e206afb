apiVersion: v2
name: sealstream
description: Workers that turn coding agents' signed edits into sealed intents, on a Kafka cluster of your own.
type: application
version: 0.1.0
appVersion: 0.1.0
