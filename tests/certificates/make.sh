#!/bin/sh
# Makes the certificates and stores in this directory again, with the commands that people use.
# They last 100 years and protect nothing. Needs openssl 3 and keytool.
set -eu
cd "$(dirname "$0")"
rm -f ./*.pem ./*.key ./*.jks ./*.p12
days=36500
names='subjectAltName=DNS:localhost,IP:127.0.0.1'
authority='basicConstraints=critical,CA:TRUE'

key() { openssl genpkey -quiet -out "$1.key" -algorithm "$2" -pkeyopt "$3"; }

# issue NAME KEY COMMON-NAME ISSUER ISSUER-KEY EXTENSIONS [OPTION...]. No extension gives X.509 v1.
issue() {
    name=$1 issuer=$4 issuer_key=$5 extensions=$6
    openssl req -new -key "$2.key" -subj "/CN=$3" -out request
    shift 6
    if [ -n "$extensions" ]; then
        echo "$extensions" | tr ' ' '\n' >extensions
        set -- -extfile extensions "$@"
    fi
    openssl x509 -req -in request -CA "$issuer.pem" -CAkey "$issuer_key.key" -days $days -out "$name.pem" "$@"
}

# self_sign NAME KEY COMMON-NAME DAYS EXTENSIONS
self_sign() {
    openssl req -new -key "$2.key" -subj "/CN=$3" -out request
    echo "$5" | tr ' ' '\n' >extensions
    openssl x509 -req -in request -key "$2.key" -days "$4" -extfile extensions -out "$1.pem"
}

for name in ca other-ca intermediate; do key $name EC ec_paramgen_curve:P-256; done
for name in broker client; do key $name RSA rsa_keygen_bits:2048; done
key rsa-1024 RSA rsa_keygen_bits:1024
key p521 EC ec_paramgen_curve:P-521

self_sign ca ca test-ca $days $authority
self_sign other-ca other-ca other-ca $days $authority
self_sign expired-ca ca test-ca -1 $authority
issue intermediate intermediate intermediate ca ca $authority
issue expired-intermediate intermediate intermediate ca ca $authority -days -1
issue leaf intermediate leaf ca ca basicConstraints=CA:FALSE

issue broker broker broker ca ca $names
issue cn-only broker localhost ca ca basicConstraints=CA:FALSE
issue v1 broker localhost ca ca ''
issue p521 p521 broker ca ca $names
issue rsa-1024 rsa-1024 broker ca ca $names
issue sha1 broker broker ca ca $names -sha1
issue by-intermediate broker broker intermediate intermediate $names
issue any-usage broker broker ca ca "$names extendedKeyUsage=anyExtendedKeyUsage"
issue ip-san-and-cn broker localhost ca ca subjectAltName=IP:192.0.2.1
openssl req -x509 -key broker.key -subj /CN=localhost -days $days -out self-signed.pem
self_sign self-signed-expired broker localhost -1 $names

issue expired broker broker ca ca $names -days -1
issue by-other-ca broker broker other-ca other-ca $names
issue wrong-name broker localhost ca ca subjectAltName=DNS:elsewhere.test
issue ip-in-cn broker 127.0.0.1 ca ca basicConstraints=CA:FALSE
issue by-leaf broker broker leaf intermediate $names
issue for-clients broker broker ca ca "$names extendedKeyUsage=clientAuth"

# For the tests of intercept mode: the brokers' own, and lagtap's for the same names.
cluster='subjectAltName=DNS:*.kafka.test,DNS:kafka-1,DNS:kafka-2,IP:192.0.2.1,IP:192.0.2.2'
issue cluster broker cluster ca ca "$cluster"
issue intercept p521 lagtap ca ca "$cluster"
issue intercept-by-other-ca p521 lagtap other-ca other-ca "$cluster"

issue client client client ca ca extendedKeyUsage=clientAuth
issue client-v1 client client ca ca ''
issue client-sha1 client client ca ca extendedKeyUsage=clientAuth -sha1
issue client-expired client client ca ca extendedKeyUsage=clientAuth -days -1
issue client-by-other-ca client client other-ca other-ca extendedKeyUsage=clientAuth

# Java 17 reads a PEM key only in this scheme. The next two are the ones that librdkafka's users have.
openssl pkcs8 -topk8 -in client.key -v1 PBE-SHA1-3DES -passout pass:key-secret -out client-3des.key
openssl pkcs8 -topk8 -in client.key -v2 aes256 -passout pass:key-secret -out client-aes.key
openssl rsa -in client.key -traditional -aes128 -passout pass:key-secret -out client-traditional.key

pkcs12() { openssl pkcs12 -export -name client -in client.pem -inkey client.key -certfile ca.pem -passout pass:store-secret "$@"; }
pkcs12 -out keystore.p12
# With RC2, as Java 8 and OpenSSL 1 wrote them.
pkcs12 -legacy -out keystore-legacy.p12
keytool -importkeystore -srckeystore keystore.p12 -srcstorepass store-secret -srcalias client \
    -destkeystore keystore.jks -deststoretype JKS -deststorepass store-secret -destkeypass key-secret
for store in JKS:jks PKCS12:p12; do
    for name in intermediate ca; do
        keytool -importcert -noprompt -alias $name -file $name.pem -storepass store-secret \
            -storetype "${store%:*}" -keystore "truststore.${store#*:}"
    done
done
rm request extensions ca.key other-ca.key intermediate.key
