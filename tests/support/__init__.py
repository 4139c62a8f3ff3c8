import os

# AWS's SDKs, in every engine that tests and benchmarks start, must not ask a cloud's metadata service for a
# region or for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
