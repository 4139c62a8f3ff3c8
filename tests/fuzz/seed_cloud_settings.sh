#!/bin/sh
# A profile for each source of credentials, and a connection string for each way to sign in.
set -eu
cd "$1"
cat >roles <<'END'
[default] # mine
role_arn = arn:aws:iam::1:role/a
source_profile = "b c"
services = near
region: cn-north-1 ; far
[profile 'b c']
role_arn = b
credential_source = Ec2InstanceMetadata
[services near]
s3 =
  endpoint_url = http://127.0.0.1:1/
sts =
  endpoint_url = https://localhost
END
printf '\357\273\277[default]\r\nAWS_ACCESS_KEY_ID=a\r\naws_secret_access_key=b\r\nca_bundle=c\r\n' >keys
printf '[default]\ncredential_process = a ; b\nsso_session = c\nmfa_serial = d\n' >process
printf '[default]\nrole_arn = a\nweb_identity_token_file = b\nduration_seconds = 900\n' >web
echo 'DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=YWJj;EndpointSuffix=core.windows.net' >key
echo '"BlobEndpoint=https://shop.blob.core.windows.net/;QueueEndpoint=q;SharedAccessSignature=?sv=1&sig=a%3D"' >sas
echo 'UseDevelopmentStorage=true' >emulator
