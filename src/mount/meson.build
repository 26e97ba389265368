sources += files(
  'admission.c',
  'mount.c',
)
