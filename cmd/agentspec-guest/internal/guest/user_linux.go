package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	defaultID     = 1000
	defaultPasswd = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false"
)

type user struct {
	name     string
	uid, gid int
}

// A table is /etc/passwd or /etc/group. In both, a row starts name:password:id.
type table [][]string

// readTable reads the file at path, or fallback if the image has none.
func readTable(path, fallback string) table {
	data, err := fsutil.ReadRegular(fsutil.RealPath(path), 16<<20)
	if err != nil {
		data = []byte(fallback)
	}
	first, _, _ := strings.Cut(fallback, "\n")
	var t table
	for line := range strings.Lines(string(data)) {
		if strings.Count(line, ":") == strings.Count(first, ":") {
			t = append(t, strings.Split(strings.TrimSpace(line), ":"))
		}
	}
	return t
}

// find returns the row for a name or an id, or nil.
func (t table) find(key string) []string {
	if i := slices.IndexFunc(t, func(row []string) bool { return row[0] == key || row[2] == key }); i >= 0 {
		return t[i]
	}
	return nil
}

// id returns the id that a name or a number stands for, or fallback for root and for an unknown name.
func (t table) id(key string, fallback int) int {
	if row := t.find(key); row != nil {
		key = row[2]
	}
	if n, err := strconv.ParseUint(key, 10, 31); err == nil && n != 0 {
		return int(n)
	}
	return fallback
}

func (t table) String() string {
	var b strings.Builder
	for _, row := range t {
		b.WriteString(strings.Join(row, ":") + "\n")
	}
	return b.String()
}

// setUpUser picks the command's user from an image's USER, never root. With write, it makes
// the files under root that programs expect that user and this host to have, except those in places.
func setUpUser(root, imageUser, home string, places []string, write bool) (user, error) {
	etc := filepath.Join(root, "etc")
	passwd := readTable(etc+"/passwd", defaultPasswd)
	group := readTable(etc+"/group", "root:x:0:\nnogroup:x:65534:")
	userKey, groupKey, _ := strings.Cut(imageUser, ":")
	u := user{uid: passwd.id(userKey, defaultID)}
	row := passwd.find(strconv.Itoa(u.uid))
	if row == nil {
		name := defaultName
		if passwd.find(name) != nil {
			name += strconv.Itoa(u.uid)
		}
		row = []string{name, "x", strconv.Itoa(u.uid), "", "", "", "/bin/sh"}
		passwd = append(passwd, row)
	}
	u.name, u.gid = row[0], group.id(groupKey, group.id(row[3], u.uid))
	row[3], row[5] = strconv.Itoa(u.gid), home
	if group.find(row[3]) == nil {
		group = append(group, []string{u.name, "x", row[3], ""})
	}

	if !write {
		return u, nil
	}
	for _, dir := range []string{"/etc", "/tmp", home} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			return u, err
		}
	}
	_ = os.MkdirAll(filepath.Join(root, "var/tmp"), 0o755) // /var may be a read-only mount
	hostname, _ := os.Hostname()
	for name, content := range map[string]string{
		"passwd":        passwd.String(),
		"group":         group.String(),
		"hosts":         fmt.Sprintf("127.0.0.1 localhost %s\n::1 localhost\n", hostname),
		"host.conf":     "multi on\n",                     // Without it, glibc gives only the first address of localhost.
		"gai.conf":      "precedence ::ffff:0:0/96 100\n", // IPv4 comes first, for clients that try only one address.
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
		"resolv.conf":   "nameserver 127.0.0.1\n",
	} {
		if isMounted(filepath.Join(etc, name), places) {
			continue
		}
		// In an image, any of these may be a symlink or read-only.
		if err := os.Remove(filepath.Join(etc, name)); errors.Is(err, syscall.EBUSY) {
			continue // a mount: the spec's, or an engine's that says the same
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return u, err
		}
		if err := fsutil.Create(filepath.Join(etc, name), strings.NewReader(content), 0o644); err != nil {
			return u, err
		}
	}
	return u, nil
}
