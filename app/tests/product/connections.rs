//! Whom the server answers, how long it waits, and when it is healthy.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::bad_input::assert_refused;
use crate::clock::faketime;
use crate::fleet::Hub;
use crate::harness::{Scratch, Server, have_program};

fn sending(server: &Server, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.rsplit('/').next().unwrap()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(300))).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

/// All that comes until the server closes the connection.
fn answer(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn status(server: &Server, target: &str, host: &str) -> String {
    let request = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    answer(sending(server, &request))[9..12].to_owned()
}

#[test]
fn a_loopback_server_answers_only_to_names_that_no_web_page_can_have() {
    let scratch = Scratch::new();
    let server = scratch.serve();
    for host in ["localhost", "LOCALHOST.:9000", "wall.localhost", "127.0.0.1:1", "[::1]:8477"] {
        assert_eq!(status(&server, "/api/v1/cells", host), "200", "{host}");
    }
    let foreign = ["other.example", "localhost.other.example", "127.0.0.1.other.example", "é"];
    for host in foreign.into_iter().chain(["notlocalhost", "other.example@localhost"]) {
        for path in ["/", "/api/v1/export", "/healthz"] {
            assert_eq!(status(&server, path, host), "403", "{host}{path}");
        }
    }
    assert_eq!(status(&server, "http://other.example/", "localhost"), "403");
}

#[test]
fn a_proxys_name_can_be_allowed() {
    let hub = Hub::new();
    assert_refused(&hub.scratch, "serve --allow-host https://hub.example", "one host name");
    let server = hub.start(" --allow-host Hub.example");
    let statuses =
        ["hub.example:443", "localhost", "a.hub.example"].map(|it| status(&server, "/", it));
    assert_eq!(statuses, ["200", "200", "403"]);
}

#[test]
fn a_connection_that_is_silent_stalled_or_idle_is_closed() {
    let (scratch, Some(fast)) = (Scratch::new(), faketime()) else { return };
    let serve = |more: &str| {
        let mut command = scratch.command(&format!("serve --listen 127.0.0.1:0{more}"));
        Server::start(command.envs([fast.clone(), ("FAKETIME", "+0 x10".into())]))
    };
    let (plain, head) = (serve(""), "GET /healthz HTTP/1.1\r\nHost: localhost\r\n");
    let [silent, stalled, idle] = ["", head, &format!("{head}\r\n")].map(|it| sending(&plain, it));
    assert!(answer(idle).starts_with("HTTP/1.1 200"));
    assert_eq!([answer(silent), answer(stalled)], ["", ""]);

    // This one asks and asks, and takes no answer.
    let mut deaf = sending(&plain, "");
    deaf.set_write_timeout(Some(Duration::from_secs(300))).unwrap();
    let request = b"GET /static/base.css HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let error = std::iter::repeat_with(|| deaf.write_all(request)).find_map(Result::err).unwrap();
    assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{error}");

    if have_program("openssl") {
        let mut openssl = std::process::Command::new("openssl");
        let args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=server \
                    -keyout key.pem -out cert.pem";
        openssl.args(args.split(' ')).current_dir(scratch.path("")).output().unwrap();
        let tls = serve(" --tls-cert cert.pem --tls-key key.pem");
        // The second is the start of a handshake's first record.
        let waiting = ["", "\x16\x03\x01"].map(|it| sending(&tls, it));
        assert_eq!(waiting.map(answer), ["", ""]);
    }
}

#[test]
fn a_server_is_healthy_only_while_it_can_sign() {
    let hub = Hub::new();
    let (server, key, away) =
        (hub.start(""), hub.scratch.path("congruence.db.key"), hub.scratch.path("away"));
    let assert_unhealthy = |why| {
        let (status, body) = server.get("/healthz");
        assert!(status == 503 && body.contains(why), "{body}");
    };
    std::fs::rename(&key, &away).unwrap();
    assert_unhealthy("is missing");
    server.page("/");
    std::fs::copy(Hub::new().scratch.path("congruence.db.key"), &key).unwrap();
    assert_unhealthy("holds another key");
    std::fs::rename(&away, &key).unwrap();
    assert_eq!(server.json("/healthz")["status"], "ok");
}
