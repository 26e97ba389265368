platterfs-xrootd(7)

# NAME

platterfs-xrootd - serve a platterfs volume with XRootD

# DESCRIPTION

platterfs ends at one machine. Beyond that, make it the disk under a distributed
store. These commands, for Debian or Ubuntu, start an XRootD data server on port 1094
that exports _/srv/data/store_, and copy a file to it.

The server has no authentication, so anyone who reaches the port can read and write
there. Use it on a trusted network, or add your site's *sec.protocol* lines.

```
sudo apt install xrootd-server xrootd-client
sudo install -d -o xrootd -g xrootd /srv/data/store
sudo tee /etc/xrootd/xrootd-platterfs.cfg <<EOF
all.export /store
oss.localroot /srv/data
all.adminpath /var/spool/xrootd
all.pidpath /run/xrootd
EOF
sudo systemctl enable --now xrootd@platterfs
xrdcp /etc/hostname root://localhost//store/hostname
```

# SEE ALSO

*platterfs*(5), *xrdcp*(1), *xrootd*(8)
