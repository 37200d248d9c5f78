package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const maxSettingsSize = 1 << 20

// Own returns the mirror that the user's own tools use, if it is to take the place of locked.
// That is so if the user has chosen one, or if locked is on the loopback of whoever wrote the lock.
// A tool takes long to answer, so its answer is kept in the directory memos for as long as the user's settings stay the same.
func Own(ctx context.Context, preset string, locked Mirror, memos, home string) (own Mirror, found bool) {
	eco := ecosystems[preset]
	chosen := eco.chosen(home)
	if eco.imageFirst || len(chosen) == 0 && !locked.isOnLoopback(preset) {
		return Mirror{}, false
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", chosen, eco.settingFiles(home), os.Getenv("GOSUMDB"), os.Getenv("PATH")))
	memo := filepath.Join(memos, fmt.Sprintf("%s-%.12x", preset, key))
	if data, _ := os.ReadFile(memo); json.Unmarshal(data, &own) != nil {
		var err error
		own, err = Find(ctx, preset, OnHost, nil)
		if err != nil {
			return Mirror{}, false
		}
		if os.MkdirAll(memos, 0o700) == nil {
			_ = fsutil.WriteJSON(memo, own, 0o600) // Otherwise the tool is asked again.
		}
	}
	return own, !slices.Equal(own.URLs, locked.URLs) || own.SumDB != locked.SumDB
}

// chosen returns the user's variables, and the lines of their files, that name a mirror.
func (eco ecosystem) chosen(home string) (choices []string) {
	for _, variable := range eco.variables {
		if value := os.Getenv(variable); value != "" {
			choices = append(choices, variable+"="+value)
		}
	}
	for line := range strings.Lines(eco.settingFiles(home)) {
		if end := strings.IndexAny(line, "=:"); end > 0 && strings.TrimSpace(line[:end]) == eco.setting {
			choices = append(choices, line)
		}
	}
	return choices
}

// settingFiles returns the text of all the user's files for the tool.
func (eco ecosystem) settingFiles(home string) string {
	var files []string
	for _, name := range eco.files {
		files = append(files, filepath.Join(home, name))
	}
	for _, variable := range eco.elsewhere {
		files = append(files, os.Getenv(variable))
	}
	var all strings.Builder
	for _, file := range files {
		data, _ := fsutil.ReadRegular(fsutil.RealPath(file), maxSettingsSize) // Most are absent.
		all.WriteString(string(fsutil.DecodeText(data)) + "\n")
	}
	return all.String()
}

func (m Mirror) isOnLoopback(preset string) bool {
	endpoints, _ := m.Endpoints(preset)
	return slices.ContainsFunc(endpoints, func(e Endpoint) bool { return e.Address.IsValid() })
}
