//! One list of a large JSON document, an item at a time, wherever in the document it stands.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::Scope;

use congruence_schema::without_bom;
use serde::Deserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

/// How many items a reader may be ahead.
const AHEAD: usize = 64;

pub(super) type Items<T> = Receiver<serde_json::Result<T>>;

/// Reads a file from its start, whatever other readers do, and past any byte order mark.
pub(super) fn reader(file: &File) -> io::Result<impl BufRead> {
    struct At<'a>(&'a File, u64);
    impl Read for At<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
        }
    }
    let mut reader = BufReader::with_capacity(1 << 16, At(file, 0));
    let start = reader.fill_buf()?.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mark = start.len() - without_bom(start).len();
    reader.consume(mark);
    Ok(reader)
}

/// The items of the list that a top-level field holds. An error is the last of them.
pub(super) fn items<'scope, T: DeserializeOwned + Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    file: &'scope File,
    field: &'static str,
) -> Items<T> {
    let (sender, items) = mpsc::sync_channel(AHEAD);
    scope.spawn(move || {
        let list = List { field, sender: &sender };
        let json = reader(file).map(serde_json::Deserializer::from_reader);
        let read = json.map_err(serde_json::Error::io).and_then(|mut it| it.deserialize_map(list));
        if let Err(error) = read {
            let _ = sender.send(Err(error));
        }
    });
    items
}

/// Visits the document, and then the list.
struct List<'a, T> {
    field: &'static str,
    sender: &'a SyncSender<serde_json::Result<T>>,
}

impl<'de, T: DeserializeOwned> Visitor<'de> for List<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "a list of {}", self.field)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match name == self.field {
                true => fields.next_value_seed(List { ..self })?,
                false => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.sender.send(Ok(item)).map_err(|_| A::Error::custom("nobody is reading"))?;
        }
        Ok(())
    }
}

impl<'de, T: DeserializeOwned> DeserializeSeed<'de> for List<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}
