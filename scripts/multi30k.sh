#!/bin/sh
# Makes the table of docs/results.md: sh scripts/multi30k.sh DATA RUNS
set -eu
data=$1 runs=$2

train() {
    out=$1
    shift
    tinymsnmt train --train "$data/train" --dev "$data/val" --target en --out "$runs/$out" \
        --epochs 5 --threads 1 --resume "$@"
}
score() {
    printf '%s\t' "$1"
    shift
    tinymsnmt translate "$@" --input "$data/test_2016_flickr" |
        sacrebleu "$data/test_2016_flickr.en.gz" --score-only
}

(train concat --source de fr && train de --source de) &
train multi-encoder --source de fr --method multi-encoder
train fr --source fr
wait $!
for name in de fr concat multi-encoder; do score "$name" "$runs/$name"; done
score ensemble "$runs/de" "$runs/fr"
