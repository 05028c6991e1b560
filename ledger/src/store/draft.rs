//! Writing a file that appears whole or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::{Builder, TempPath};

/// A file that is being written. On Linux it has no name until it is whole, so not even SIGKILL
/// leaves it behind. Other systems, and file systems such as NFS, need a hidden name meanwhile.
#[derive(Debug)]
pub struct Draft {
    file: File,
    temporary: Option<TempPath>,
    path: PathBuf,
}

impl Draft {
    /// A draft of the file at this path, with this mode less the umask.
    pub fn of(path: &Path, mode: u32) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        match open_unnamed(folder(&path), mode) {
            Some(file) => Ok(Self { file, temporary: None, path }),
            None => Self::named(path, mode),
        }
    }

    fn named(path: PathBuf, mode: u32) -> io::Result<Self> {
        let made =
            Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder(&path));
        // The whole error would name the draft, which its user never asked for.
        let (file, temporary) = made.map_err(|error| error.kind())?.into_parts();
        Ok(Self { file, temporary: Some(temporary), path })
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Its hidden name, if it needed one.
    pub fn temporary_name(&self) -> Option<&Path> {
        self.temporary.as_deref()
    }

    /// Puts it on disk under its path, unless something is there.
    pub fn create(self) -> io::Result<()> {
        self.file.sync_all()?;
        match self.temporary {
            Some(temporary) => temporary.persist_noclobber(&self.path)?,
            None => link_unnamed(&self.file, &self.path)?,
        }
        sync_folder(&self.path)
    }

    /// Puts it on disk in the place of whatever has its path.
    pub fn replace(self) -> io::Result<()> {
        self.file.sync_all()?;
        let link = |path: &Path| link_unnamed(&self.file, path);
        match self.temporary {
            Some(temporary) => temporary.persist(&self.path)?,
            None => match link(&self.path) {
                // A link replaces nothing, so the file has another name between these two calls.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    Builder::new().make_in(folder(&self.path), link)?.persist(&self.path)?;
                }
                linked => linked?,
            },
        }
        sync_folder(&self.path)
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A folder that may be written and not read cannot be synced, and some file systems sync none.
fn sync_folder(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder(path)).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// `O_TMPFILE`, as open(2) describes it.
#[cfg(target_os = "linux")]
fn open_unnamed(folder: &Path, mode: u32) -> Option<File> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?);
    // Without /proc it could never be given a name.
    in_proc(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn open_unnamed(_: &Path, _: u32) -> Option<File> {
    None
}

fn link_unnamed(file: &File, path: &Path) -> io::Result<()> {
    Ok(linkat(CWD, in_proc(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_draft_of_either_kind_becomes_its_file_or_leaves_nothing() {
        let kinds: [fn(&Path) -> _; 2] =
            [|path| Draft::of(path, 0o600), |path| Draft::named(path.into(), 0o600)];
        for kind in kinds {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("file");
            let draft = |text: &str| {
                let draft = kind(&path).unwrap();
                draft.file().write_all(text.as_bytes()).unwrap();
                draft
            };
            let held = || std::fs::read_to_string(&path).unwrap();
            draft("first").create().unwrap();
            assert_eq!(draft("second").create().unwrap_err().kind(), io::ErrorKind::AlreadyExists);
            drop(draft("third"));
            assert_eq!(held(), "first");
            draft("fourth").replace().unwrap();
            assert_eq!(held(), "fourth");
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
            assert_eq!(folder.path().read_dir().unwrap().count(), 1);
        }
    }
}
