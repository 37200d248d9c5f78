package importer

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// writeStorage turns the service's volumes into data, and its bind mounts into files. It never gets a mount of the host.
func (n *neighbour) writeStorage(ctx context.Context, moved moves) {
	for _, m := range n.mounts {
		m.target = moved.apply(m.target)
		setting := fmt.Sprintf("mount of %s at %s", n.shownPath(m.source), m.target)
		if m.kind != bind {
			setting = fmt.Sprintf("%s at %s", m.kind, m.target)
		}
		switch {
		case !n.checkLiteral(setting, m.target):
		case m.kind == "tmpfs":
			n.omit(setting, scratch)
		case m.kind == volume:
			n.writeData(setting, m.target)
			if slices.Contains(n.sharedVolumes, m.source) {
				n.omit("the sharing of volume "+m.source, refusal{"a service's data is its own", "have the others reach it over TCP"})
			}
		case m.kind == bind:
			n.writeBind(ctx, setting, m)
		default:
			n.omit(setting, unknown)
		}
	}
}

func (n *neighbour) writeData(setting, target string) {
	n.out.At("data").Include(draft.Quote(target)).Origin = n.setting(setting)
}

func (n *neighbour) writeBind(ctx context.Context, setting string, m mount) {
	source, within := n.local(m.source)
	within = within && fsutil.Within(fsutil.RealPath(m.source), n.root)
	if !within {
		source = n.shownPath(m.source)
	}
	asMount := fmt.Sprintf("services: %s: mounts: %q: source: %q", draft.Label(n.owner), m.target, source)
	refused, isRefused := n.forbiddenSource(m.source, within, asMount)
	info, err := os.Stat(m.source)
	// Docker makes a directory of a source that is absent, and servers keep their data in such directories.
	mayBeData := !m.readOnly && !strings.Contains(m.target, "initdb") && !strings.HasPrefix(m.target, "/etc/")
	absentDir := err != nil && path.Ext(m.target) == ""
	switch {
	case isRefused:
		n.omit(setting, refused)
	case !n.checkLiteral(setting, m.source):
	case !within:
		n.omit(setting, refusal{"it is outside the workspace", "if it holds no secret,  " + asMount})
	case mayBeData && (absentDir || err == nil && info.IsDir() && !n.files.hasContent(ctx, m.source)):
		n.writeData(setting, m.target)
	case err != nil:
		n.omit(setting, refusal{
			"the source does not exist here",
			fmt.Sprintf("services: %s: files: %q: %q", draft.Label(n.owner), m.target, source),
		})
	case source != "." && n.files.private(ctx, m.source):
		n.omit(setting, refusal{"git ignores it, so it may hold secrets", asMount})
	default:
		n.out.At("files", m.target).Set(source).Origin = n.setting(setting)
	}
}
