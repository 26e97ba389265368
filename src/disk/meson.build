sources += files(
  'ata.c',
  'disk.c',
  'drive.c',
  'energy.c',
  'file.c',
  'file_holders.c',
  'file_io.c',
  'file_scsi.c',
  'file_signature.c',
  'system.c',
)
