//! The webhook loses nothing and repeats nothing.

use std::time::Duration;

use crate::colours::Colour::Green;
use crate::colours::{RED, collect, lab};
use crate::fleet::string;
use crate::harness::{Scratch, Server};
use crate::receiver::Receiver;

fn serve(scratch: &Scratch, receiver: &Receiver) -> Server {
    Server::start(
        &mut scratch.command(&format!("serve --listen 127.0.0.1:0 --webhook {}", receiver.url)),
    )
}

#[test]
fn a_regression_that_was_mended_while_the_server_was_down_is_still_told() {
    let (scratch, receiver) = (lab(), Receiver::shaky());
    collect(&scratch, &[("a", Green)], "");
    drop(serve(&scratch, &receiver));
    [RED, RED, Green].into_iter().for_each(|it| drop(collect(&scratch, &[("a", it)], "")));

    // This server is refused, and the next takes over its queue.
    let server = serve(&scratch, &receiver);
    let refused = receiver.next_post();
    drop(server);
    let _server = serve(&scratch, &receiver);
    assert_eq!(receiver.next(), refused.message);
    assert_eq!(refused.message["event"], "regression");
    assert_eq!(receiver.next()["event"], "recovery");
}

#[test]
fn it_waits_as_long_as_it_is_asked_and_one_bad_message_holds_up_no_other() {
    let receiver = Receiver::new(|nth, message| match nth {
        0 => "429 \r\nRetry-After: 5",
        _ if message["event"] == "regression" => "400 ",
        _ => "200 ",
    });
    let scratch = lab();
    collect(&scratch, &[("a", Green)], "");
    let _server = serve(&scratch, &receiver);
    collect(&scratch, &[("a", RED), ("b", RED)], "");
    let [first, second] = [(); 2].map(|()| receiver.next_post());
    assert!(second.at - first.at >= Duration::from_secs(5));

    let message = receiver.next();
    let content = string(&message["content"]);
    assert!(message["event"] == "new_failure" && content.contains("(b)") && content.len() <= 2_000);
    assert_eq!(message["allowed_mentions"]["parse"], serde_json::json!([]));
    assert_eq!(receiver.next_post().message["id"], first.message["id"]);
}

#[test]
fn a_break_that_was_waived_is_told_once_its_waiver_ends() {
    let (scratch, receiver) = (lab(), Receiver::new(|_, _| "200 "));
    collect(&scratch, &[("a", Green)], "");
    drop(serve(&scratch, &receiver));
    collect(&scratch, &[("a", RED), ("b", RED)], "");
    scratch.json("waive --kernel a --owner ops --reason known --expires 30d");
    let _server = serve(&scratch, &receiver);
    assert_eq!(receiver.next()["event"], "new_failure");
    scratch.json("waive --lift --kernel a");
    assert_eq!(receiver.next()["event"], "regression");

    // So is one that was told before it was waived.
    scratch.json("waive --kernel b --owner ops --reason known --expires 30d");
    collect(&scratch, &[("a", Green)], "");
    assert_eq!(receiver.next()["event"], "recovery");
    scratch.json("waive --lift --kernel b");
    assert_eq!(receiver.next()["event"], "new_failure");
}

#[test]
#[cfg(target_os = "linux")]
fn plain_http_to_an_address_that_is_not_loopback_waits_for_the_users_leave() {
    let (scratch, receiver) = (lab(), Receiver::new(|_, _| "200 "));
    // 0.0.0.0 is no loopback address, and on Linux it still leads to this test's own receiver.
    let url = receiver.url.replace("127.0.0.1", "0.0.0.0");
    let serve = |leave: &str| {
        let mut command = scratch.command(&format!("serve --listen 127.0.0.1:0 --webhook {url}"));
        Server::start(command.env_clear().env("CONGRUENCE_ALLOW_HTTP", leave))
    };
    collect(&scratch, &[("a", Green)], "");
    let server = serve("");
    collect(&scratch, &[("a", RED)], "");
    std::thread::sleep(Duration::from_secs(4));
    drop(server);

    let (allowed_at, _server) = (std::time::Instant::now(), serve("1"));
    let post = receiver.next_post();
    assert!(post.at > allowed_at && post.message["event"] == "regression");
}
