//! The other end of a webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Instant;

use serde_json::Value;

use crate::harness::wait_for;

pub struct Receiver {
    pub url: String,
    posts: mpsc::Receiver<Post>,
}

pub struct Post {
    pub message: Value,
    pub is_accepted: bool,
    pub at: Instant,
}

impl Receiver {
    /// `answer` gives the status, and any headers after it, for a post's number and its message.
    pub fn new(answer: impl Fn(usize, &Value) -> &'static str + Send + 'static) -> Self {
        let (socket, (sender, posts)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let url = format!("http://{}/hook", socket.local_addr().unwrap());
        std::thread::spawn(move || {
            for (nth, stream) in socket.incoming().enumerate() {
                let mut stream = BufReader::new(stream.unwrap());
                let head =
                    stream.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
                let length = head
                    .filter_map(|it| it.strip_prefix("content-length: ")?.parse::<u64>().ok())
                    .sum();
                let Ok(message) = serde_json::from_reader(stream.by_ref().take(length)) else {
                    continue;
                };
                let (status, at) = (answer(nth, &message), Instant::now());
                let rest = "connection: close\r\ncontent-length: 0\r\n\r\n";
                let _ = write!(stream.get_mut(), "HTTP/1.1 {status}\r\n{rest}");
                if sender.send(Post { message, is_accepted: status.starts_with('2'), at }).is_err()
                {
                    return;
                }
            }
        });
        Self { url, posts }
    }

    /// One that fails its first request.
    pub fn shaky() -> Self {
        Self::new(|nth, _| if nth == 0 { "503 " } else { "204 " })
    }

    pub fn next_post(&self) -> Post {
        wait_for("a post", || self.posts.try_recv().ok())
    }

    /// The next message that it accepts.
    pub fn next(&self) -> Value {
        std::iter::repeat_with(|| self.next_post()).find(|it| it.is_accepted).unwrap().message
    }
}
