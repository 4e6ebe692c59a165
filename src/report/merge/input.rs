//! Reads logs from files, folders and standard input, packed or not.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;

use super::{MAX_SIZE, Merge, blocks::Blocks, unwrap::Unwrapper};
use crate::process::memory;

const STDIN: &str = "-";
const GZIP: &[u8] = b"\x1f\x8b";

/// Files and folders. A year of hourly files from a hundred pods is within it, and `/` often isn't.
const MAX_FILES: usize = 1_000_000;

/// It bounds whatever [`MAX_SIZE`] doesn't count, such as long names, members and scattered ranges.
pub const MAX_MEMORY: usize = 1 << 30;

/// The files to read, each once.
#[derive(Default)]
pub struct Logs {
    paths: Vec<PathBuf>,
    /// The device and inode of each file and folder, since links may lead to one twice or in a circle.
    met: BTreeSet<(u64, u64)>,
    /// Those of them that were named, and not found in a folder.
    named: BTreeSet<(u64, u64)>,
    /// What couldn't be read inside a folder.
    problems: Vec<String>,
    /// Of all the files, as they are on disk.
    pub bytes: u64,
}

impl Logs {
    /// Fails if one of `paths` itself can't be read.
    pub fn find(paths: &[PathBuf]) -> Result<Self, String> {
        let mut logs = Self::default();
        for path in paths {
            logs.add(path, true).map_err(|error| {
                format!("can't read {}: {error}; name audit logs, folders of them, or - for standard input", path.display())
            })?;
            if logs.met.len() > MAX_FILES {
                return Err(format!(
                    "{} brings the files past the limit of {MAX_FILES}; name the folders of a shorter time",
                    path.display()
                ));
            }
        }
        Ok(logs)
    }

    fn add(&mut self, path: &Path, is_named: bool) -> io::Result<()> {
        if path == Path::new(STDIN) {
            self.paths.push(path.into());
            return Ok(());
        }
        let found = fs::metadata(path)?;
        self.named.extend(is_named.then(|| (found.dev(), found.ino())));
        if !self.met.insert((found.dev(), found.ino())) {
            return Ok(());
        }
        if found.is_dir() {
            let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
            for inner in entries.collect::<io::Result<BTreeSet<_>>>()? {
                if self.met.len() > MAX_FILES {
                    break;
                } else if let Err(error) = self.add(&inner, false) {
                    self.problems.push(format!("{}: {error}", inner.display()));
                }
            }
        } else if found.is_file() || is_named {
            // A pipe is only opened once, when its turn comes. One in a folder would wait for ever.
            found.is_file().then(|| File::open(path)).transpose()?;
            self.bytes += found.len();
            self.paths.push(path.into());
        }
        Ok(())
    }

    /// Whether `path` was named. A file in a folder may be an earlier report.
    pub fn names(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|it| self.named.contains(&(it.dev(), it.ino())))
    }

    /// `progress` is given each number of bytes that is read. Fails if they tell of too much.
    pub fn read_into(
        self,
        merge: &mut Merge,
        max_memory: usize,
        mut progress: impl FnMut(u64),
    ) -> Result<(), String> {
        self.problems.into_iter().for_each(|problem| merge.unreadable(problem));
        for path in self.paths {
            let name = path.display();
            merge.begin_file(name.to_string().into());
            let mut excess = None;
            let mut has_enough = |merge: &Merge| {
                excess = limit_passed(merge, max_memory);
                excess.is_some()
            };
            if let Err(error) = read(&path, merge, &mut progress, &mut has_enough) {
                merge.unreadable(format!("{name}: {error}"));
            }
            if let Some(excess) = excess.or_else(|| limit_passed(merge, max_memory)) {
                return Err(format!("{name} brings {excess}; take fewer groups or logs at a time"));
            }
        }
        Ok(())
    }
}

fn limit_passed(merge: &Merge, max_memory: usize) -> Option<String> {
    if merge.size() > MAX_SIZE {
        return Some(format!("the groups, partitions and clients past the limit of {MAX_SIZE}"));
    }
    (memory::resident()? > max_memory)
        .then(|| format!("lagtap's memory past the limit of {} MiB", max_memory >> 20))
}

pub fn has_audit_lines(file: &Path) -> bool {
    let mut has_any = |merge: &Merge| merge.input.audit_lines + merge.input.newer_lines > 0;
    let mut merge = Merge::default();
    let _ = read(file, &mut merge, &mut |_| {}, &mut has_any);
    has_any(&merge)
}

/// It stops early once `has_enough` says so.
fn read(
    path: &Path,
    merge: &mut Merge,
    progress: &mut dyn FnMut(u64),
    has_enough: &mut dyn FnMut(&Merge) -> bool,
) -> io::Result<()> {
    let source: Box<dyn Read> = match path == Path::new(STDIN) {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    let mut source = BufReader::new(Counted { source, progress });
    match source.fill_buf()? {
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', ..]
        | [b'B', b'Z', b'h', ..]
        | [b'P', b'K', 3, 4, ..] => {
            Err(io::Error::other("only gzip is unpacked, so unpack it first"))
        }
        start if start.starts_with(GZIP) => {
            read_lines(MultiGzDecoder::new(source), merge, has_enough)
        }
        _ => read_lines(source, merge, has_enough),
    }
}

/// Text is UTF-8, or what its byte-order mark says.
fn read_lines(
    source: impl Read,
    merge: &mut Merge,
    has_enough: &mut dyn FnMut(&Merge) -> bool,
) -> io::Result<()> {
    let mut unwrapper = Unwrapper::default();
    for block in Blocks::of(DecodeReaderBytes::new(source)) {
        let block = block?;
        block.audit_lines.iter().for_each(|line| merge.take(line));
        block.other_lines().try_for_each(|line| unwrapper.take(line, merge))?;
        if has_enough(merge) {
            break;
        }
    }
    unwrapper.finish(merge)
}

struct Counted<'a> {
    source: Box<dyn Read>,
    progress: &'a mut dyn FnMut(u64),
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&count| (self.progress)(count as u64))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn logs_are_refused_in_mid_file_once_they_take_too_much_memory() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let line = format!("{}\n", "x".repeat(1 << 20));
        fs::write(&file, line.repeat(3)).unwrap();
        let (logs, mut merge) = (Logs::find(&[file.path().into()]).unwrap(), Merge::default());
        let error = logs.read_into(&mut merge, 1 << 20, |_| {}).unwrap_err();
        assert!(error.contains("memory past the limit of 1 MiB"), "{error}");
        assert_eq!(merge.input.other_lines, 1);
    }
}
