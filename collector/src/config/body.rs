//! The keys of a `[[kernel]]` that say what runs, and how it is launched.

use std::path::{Path, PathBuf};

use congruence_numerics::Call;
use congruence_runners::{Launch, LibraryProgram, MathMode};
use congruence_schema::{Backend, UnknownName};
use toml::Spanned;

use super::Config;
use super::lookup::torch_backend;
use super::mistake::{At, Mistake};
use super::table::{Key, Many, Size, Table, value};
use crate::kernels::{Body, Initial, Language, UserKernel};

const KINDS: &str = "library, wgsl, cuda, metal, python, torch or command";

/// The place of a key, if it was given.
fn place<T>(key: &Key<T>) -> Key<()> {
    key.as_ref().map(|given| Spanned::new(given.span(), ()))
}

impl Table {
    pub(super) fn body(&self, config: &Config) -> Result<(Body, Backend), Mistake> {
        self.check_keys()?;
        let path = |given: &Spanned<PathBuf>| config.folder().join(given.get_ref());
        let entry = value(&self.entry).unwrap_or(&self.name.get_ref().0).clone();
        let text = |file, language, entry| -> Result<Body, Mistake> {
            let launch = Launch { entry, args: self.arguments(), grid: self.axes(&self.grid)? };
            let block = self.block.as_ref().map(|_| self.axes(&self.block)).transpose()?;
            let shared_bytes = value(&self.shared_bytes).map(Size::text);
            Ok(Body::Text { path: path(file), language, launch, block, shared_bytes })
        };
        let stated = |or| value(&self.backend).copied().unwrap_or(or);

        if let Some(file) = &self.library {
            let (path, args) = (path(file), self.arguments());
            let each_row = value(&self.each_row) == Some(&true);
            let returns = value(&self.returns).copied();
            let program = LibraryProgram { path, entry, args, each_row, returns };
            Ok((Body::Library(program), Backend::Cpu))
        } else if let Some(file) = &self.wgsl {
            let entry = value(&self.entry).map_or("main", String::as_str).to_owned();
            Ok((text(file, Language::Wgsl, entry)?, Backend::Webgpu))
        } else if let Some(file) = &self.cuda {
            let flags = value(&self.flags).into_iter().flatten();
            let flags = flags.map(|flag| anchored(flag, config.folder())).collect();
            Ok((text(file, Language::Cuda { flags }, entry)?, Backend::Cuda))
        } else if let Some(file) = &self.metal {
            let math = value(&self.math).copied().unwrap_or(MathMode::Fast);
            Ok((text(file, Language::Metal { math }, entry)?, Backend::Metal))
        } else if let Some(file) = &self.python {
            let (arrays, backend) = self.arrays()?;
            let invocation = config
                .python("congruence._worker", vec![path(file).into(), entry.into(), arrays.into()]);
            Ok((Body::Command { invocation, file: Some(path(file)) }, stated(backend)))
        } else if let Some(device) = &self.torch {
            let backend = torch_backend(device.get_ref()).map_err(|it| device.refuse(it))?;
            let invocation = config.stock(&format!("torch:{}", device.get_ref()));
            Ok((Body::Command { invocation, file: None }, backend))
        } else {
            let words = value(&self.command).and_then(|words| words.split_first());
            let (program, args) = words.ok_or_else(|| self.name.refuse("its command is empty"))?;
            let args = args.iter().map(Into::into).collect();
            let invocation = config.invocation(Path::new(program), args);
            Ok((Body::Command { invocation, file: None }, stated(Backend::Cpu)))
        }
    }

    /// Whether a worker of its own computes it, which is sent every input by name.
    pub(super) fn is_command(&self) -> bool {
        self.python.is_some() || self.torch.is_some() || self.command.is_some()
    }

    /// A key that would be ignored is refused, since its user believes that it does something.
    fn check_keys(&self) -> Result<(), Mistake> {
        let kinds = [
            ("library", place(&self.library)),
            ("wgsl", place(&self.wgsl)),
            ("cuda", place(&self.cuda)),
            ("metal", place(&self.metal)),
            ("python", place(&self.python)),
            ("torch", place(&self.torch)),
            ("command", place(&self.command)),
        ];
        let mut given = kinds.iter().filter_map(|(kind, key)| Some((*kind, key.as_ref()?)));
        let (kind, at) = match (given.next(), given.next()) {
            (Some(only), None) => only,
            (_, Some((_, second))) => {
                return Err(second.refuse(format!("a kernel has only one of {KINDS}")));
            }
            (None, None) => return Err(self.name.refuse(format!("a kernel needs one of {KINDS}"))),
        };
        // Each key, the kinds that may have it, and those that must.
        let keys = [
            ("entry", place(&self.entry), "library wgsl cuda metal python", ""),
            ("args", place(&self.args), "python command", "library wgsl cuda metal"),
            ("grid", place(&self.grid), "", "wgsl cuda metal"),
            ("block", place(&self.block), "wgsl", "cuda metal"),
            ("shared_bytes", place(&self.shared_bytes), "cuda metal", ""),
            ("flags", place(&self.flags), "cuda", ""),
            ("math", place(&self.math), "metal", ""),
            ("each_row", place(&self.each_row), "library", ""),
            ("returns", place(&self.returns), "library", ""),
            ("arrays", place(&self.arrays), "python", ""),
            ("backend", place(&self.backend), "python command", ""),
        ];
        for (name, key, may, must) in keys {
            match key {
                None if must.contains(kind) => {
                    return Err(at.refuse(format!("a {kind} kernel needs `{name}`")));
                }
                Some(key) if !may.contains(kind) && !must.contains(kind) => {
                    return Err(key.refuse(format!("a {kind} kernel has no use for `{name}`")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn arrays(&self) -> Result<(&str, Backend), Mistake> {
        const KNOWN: [&str; 4] = ["numpy", "torch", "torch:cuda", "torch:mps"];
        let Some(arrays) = &self.arrays else { return Ok((KNOWN[0], Backend::Cpu)) };
        let text = arrays.get_ref().as_str();
        match text.strip_prefix("torch:").map(torch_backend) {
            Some(Ok(backend)) => Ok((text, backend)),
            None if KNOWN.contains(&text) => Ok((text, Backend::Cpu)),
            _ => Err(arrays.refuse(UnknownName::new("kind of array", text, KNOWN))),
        }
    }

    /// As they are typed, but for spaces around them.
    pub(super) fn typed_arguments(&self) -> impl Iterator<Item = &str> {
        value(&self.args).into_iter().flatten().map(|arg| arg.get_ref().trim())
    }

    /// As a launch takes them.
    pub(super) fn arguments(&self) -> Vec<String> {
        self.typed_arguments().map(|arg| arg.trim_end_matches('?').to_owned()).collect()
    }

    fn axes(&self, key: &Key<Many<Size>>) -> Result<[String; 3], Mistake> {
        let sizes = value(key).map(Many::all).unwrap_or_default();
        match key {
            Some(key) if !(1..=3).contains(&sizes.len()) => {
                Err(key.refuse("give from one to three sizes"))
            }
            _ => Ok(std::array::from_fn(|at| sizes.get(at).map_or("1".to_owned(), Size::text))),
        }
    }

    /// The expressions beside its arguments, each with the key that holds it.
    pub(super) fn expressions(&self) -> Vec<Spanned<String>> {
        let axes = [&self.grid, &self.block].into_iter().flatten();
        let axes = axes.flat_map(|key| key.get_ref().all().iter().map(|size| (key.span(), size)));
        let shared = self.shared_bytes.iter().map(|key| (key.span(), key.get_ref()));
        axes.chain(shared).map(|(span, size)| Spanned::new(span, size.text())).collect()
    }

    /// Tries the launch on one case of each op, so that a wrong name is found before anything runs.
    pub(super) fn check_launch(&self, kernel: &UserKernel) -> Result<(), Mistake> {
        for op in &kernel.ops {
            let at = place(&self.shapes).or(place(&self.attributes)).or(place(&self.suites));
            let at = at.unwrap_or(Spanned::new(self.name.span(), ()));
            if let Some(call) = op.specimen(kernel.draws).map_err(|why| at.refuse(why))? {
                self.check_call(kernel, &call)?;
            }
        }
        Ok(())
    }

    fn check_call(&self, kernel: &UserKernel, call: &Call) -> Result<(), Mistake> {
        let (arguments, op) = (self.arguments(), call.op().as_str());
        for (text, at) in arguments.iter().zip(value(&self.args).into_iter().flatten()) {
            // A command gets every attribute by name, and so needs no type for one.
            let is_named = call.attributes().contains_key(text) || call.find_number(text).is_some();
            if !(self.is_command() && is_named) {
                Launch::check_argument(text, call).map_err(|why| at.refuse(why))?;
            }
        }
        for text in self.expressions() {
            Launch::size(text.get_ref(), call).map_err(|why| text.refuse(why))?;
        }
        if let Some(key) = &self.initial {
            Initial::outputs(&kernel.initial, call).map_err(|why| key.refuse(why))?;
        }
        let Some(args) = self.args.as_ref().filter(|_| !self.is_command()) else { return Ok(()) };
        let is_out = self.returns.is_some() || arguments.iter().any(|arg| arg == "out");
        let outputs = call.outputs().map(|(name, ..)| name).skip(is_out.into());
        let given = call.given_to_kernels().map(|(name, _)| name).chain(outputs);
        let in_place = |name: &str| kernel.initial.contains(&Initial::named(name));
        let mut unused =
            given.filter(|&it| !arguments.iter().any(|arg| arg == it) && !in_place(it));
        unused.next().map_or(Ok(()), |name| {
            Err(args.refuse(format!("`{name}` is not among the arguments, and {op} has it")))
        })
    }
}

/// A compiler's flag, with any include path in it made relative to the config.
fn anchored(flag: &str, folder: &Path) -> String {
    let path = ["-I", "--include-path="].iter().find_map(|prefix| flag.strip_prefix(prefix));
    path.map_or(flag.to_owned(), |path| format!("-I{}", folder.join(path.trim()).display()))
}
