//! Which format a file is taken for, and raw bytes.

use crate::*;

#[test]
fn content_outranks_the_name() {
    for name in ["sample.npy", "sample.pt", "deflated.npz", "layers.safetensors"] {
        for misnamed in ["a.bin", "a.txt", "a.npy", "a"] {
            let tensors = read_all(misnamed, fixture(name), &Hints::default()).unwrap();
            assert_eq!(listed(&tensors), listed(&read_fixture(name)));
        }
    }
    for name in ["a.log", "a.dat", "a"] {
        assert_eq!(shown(&read(name, "1 2\n", &dtype(Dtype::Uint8))), "[2] [1.0, 2.0]");
        assert_eq!(shown(&read(name, r#"{"0": 3}"#, &dtype(Dtype::Uint8))), "[1] [3.0]");
    }
}

#[test]
fn other_formats_are_refused_by_name_and_never_read_as_raw() {
    let bytes = dtype(Dtype::Uint8);
    refused("a.bin", b"\x1f\x8b\x08\x00\0\0\0\0", &bytes, "gzip");
    refused("a.bin", b"\x89HDF\r\n\x1a\n", &bytes, "HDF5");
    refused("a.bin", b"GGUF\x03\0\0\0", &bytes, "cut short");
    refused("a.pt", "version https://git-lfs.github.com/spec/v1\n", &bytes, "git lfs pull");
    refused("a.bin", fixture("legacy.pt"), &bytes, "legacy");
    refused("a.bin", fixture("plain.pkl"), &bytes, "plain pickle");
    refused("a.bin", "", &bytes, "is empty");
    refused("a.onnx", [0; 8], &bytes, "not an ONNX model");
    for name in ["a.npy", "a.npz", "a.pt", "a.safetensors"] {
        refused(name, [0; 8], &bytes, "damaged");
    }
    assert!(TensorFile::open(&fixtures()).unwrap_err().to_string().contains("is a folder"));
    let missing = TensorFile::open(&fixtures().join("gone.npy")).unwrap_err().to_string();
    assert!(missing.contains("gone.npy cannot be read"), "{missing}");
}

#[test]
fn raw_bytes_may_start_like_a_pickle() {
    for bytes in [*b"\x80\x02\x80\x3f\0\0\0.", *b"\x80\x04\x95\x3f\0\0\0.", *b"\x80\x02.?\0\0\0."] {
        assert_eq!(read("a.bin", bytes, &dtype(Dtype::Float32)).tensor.bytes(), bytes);
    }
}

#[test]
fn raw_bytes_take_their_dtype_and_shape_from_the_hints() {
    let bytes = sample().bytes().to_vec();
    assert_eq!(read("a.raw", &bytes, &shaped(&[2, 3])).tensor, sample());
    let fallback = |dtype| Hints { fallback_dtype: Some(dtype), ..Hints::default() };
    let flat = read("a.dat", &bytes, &fallback(Dtype::Float32));
    assert_eq!(flat.tensor.shape(), [6]);
    noted(&flat, "a.dat states no dtype, so it is read as float32");

    refused("a.bin", &bytes, &Hints::default(), "add --dtype");
    refused("a.f32", &bytes, &fallback(Dtype::Float16), "its name suggests float32");
    refused("a.bin", &bytes, &shaped(&[5]), "24 bytes, but float32 of shape [5] takes 20");
    refused("a.bin", &bytes[1..], &dtype(Dtype::Float32), "23 bytes");
    noted(&read("a.bin", "1 2\n", &dtype(Dtype::Float32)), "looks like text");
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read_and_a_device_is_refused() {
    use std::os::fd::AsRawFd;
    let (from, mut to) = std::io::pipe().unwrap();
    let path = format!("/dev/fd/{}", from.as_raw_fd());
    to.write_all(&fixture("sample.pt")).unwrap();
    drop(to);
    let mut file = TensorFile::open(Path::new(&path)).unwrap();
    assert_eq!(file.read(0, &Hints::default()).unwrap().tensor, sample());
    assert!(TensorFile::open(Path::new("/dev/zero")).unwrap_err().to_string().contains("device"));
}
