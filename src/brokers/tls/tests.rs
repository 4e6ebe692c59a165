//! What needs no broker. `tests/e2e/tests/faults/certificates.rs` compares lagtap with Java.

use std::{fs, path::Path};

use tokio::net::{TcpListener, TcpStream};

use super::{
    names::{Wildcards, matches},
    *,
};

fn store(name: &str) -> Store {
    Store::file(
        "--test",
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/certificates").join(name),
    )
}

fn identity(cert: &str, key: &str, password: Option<&str>) -> Identity {
    Identity { cert: store(cert), key: store(key), key_password: password.map(Into::into) }
}

#[test]
fn wildcards_stay_within_a_label_and_public_authorities_get_only_the_first() {
    for (pattern, host, private, public) in [
        ("*.kafka.example.com", "b1.kafka.example.com", true, true),
        ("broker-*.example.com", "broker-12.example.com", true, true),
        ("*.kafka", "b1.kafka", true, false),
        ("*.*.svc", "b1.kafka.svc", true, false),
        ("b*-*x.example.com", "b1-2x.example.com", true, true),
        ("b*-*x.example.com", "b12x.example.com", false, false),
        ("a*a.example.com", "a.example.com", false, false),
        ("*.example.com", "a.b.example.com", false, false),
        ("*.example.com", "example.com", false, false),
        ("*", "kafka", false, false),
        ("kafka.*", "kafka.com", false, false),
    ] {
        let found =
            [Wildcards::AnyLabel, Wildcards::FirstLabel].map(|it| matches(pattern, host, it));
        assert_eq!(found, [private, public], "{pattern} {host}");
    }
}

#[test]
fn every_encryption_of_a_key_needs_its_password() {
    for (cert, key, password) in [
        ("client.pem", "client-aes.key", "key-secret"),
        ("client.pem", "client-3des.key", "key-secret"),
        ("client.pem", "client-traditional.key", "key-secret"),
        ("keystore.jks", "keystore.jks", "key-secret"),
        ("keystore-legacy.p12", "keystore-legacy.p12", "store-secret"),
    ] {
        let read =
            |password| identity(cert, key, password).read().map(|it| names::subject(&it.leaf));
        assert_eq!(read(Some(password)).as_deref(), Ok("CN=client"));
        for wrong in [None, Some("wrong-secret"), Some("nul\0-secret")] {
            let error = read(wrong).unwrap_err();
            assert!(error.contains("password") && !error.contains("-secret"), "{error}");
        }
    }
    let mismatched = identity("client.pem", "broker.key", None).read();
    assert!(mismatched.is_err_and(|error| error.contains("the key that belongs")));
}

#[test]
fn a_keystore_that_is_cut_short_or_has_a_wild_length_is_an_error() {
    let whole = fs::read(store("keystore.jks").path().unwrap()).unwrap();
    let key = jks::entries(&whole, Some("store-secret")).unwrap()[0].key.unwrap();
    for length in 0..whole.len() {
        assert!(jks::entries(&whole[..length], None).is_err(), "{length}");
    }
    for length in 0..key.len() {
        assert_eq!(jks::decrypt(&key[..length], "key-secret"), None);
    }
    let mut wild = whole.clone();
    wild[8..12].fill(0xFF);
    assert!(jks::entries(&wild, None).is_err());
}

/// What a server saw of the hello, and whether the client was asked for a certificate.
async fn handshake(host: &str, asks: bool) -> (ClientHello, bool) {
    let server =
        ServerSettings { identity: identity("cluster.pem", "broker.key", None), client_ca: None };
    let client = ClientSettings { ca: Some(store("ca.pem")), ..ClientSettings::default() };
    let (acceptor, connector) = (Acceptor::new(&server).unwrap(), Connector::new(&client).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let serve = async {
        let (socket, _) = listener.accept().await.unwrap();
        let hello = ClientHello::peek(&socket).await.unwrap();
        let accepted = match asks {
            true => acceptor.accept_any_certificate(socket).await,
            false => acceptor.accept(socket).await,
        };
        (hello, accepted.unwrap())
    };
    let expected = Expected::host(host);
    let ((hello, _open), connected) = tokio::join!(serve, connector.connect(socket, &expected));
    (hello, connected.unwrap().was_asked_for_certificate())
}

#[tokio::test]
async fn a_hello_is_read_and_left_in_place_and_a_request_for_a_certificate_is_noticed() {
    let (named, was_asked) = handshake("B1.Kafka.Test.", true).await;
    assert_eq!((named.server_name.as_deref(), was_asked), (Some("b1.kafka.test"), true));
    let (unnamed, was_asked) = handshake("192.0.2.1", false).await;
    assert_eq!((unnamed, was_asked), (ClientHello { server_name: None, ..named }, false));
}
