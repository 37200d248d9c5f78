package proxy

import (
	"encoding/json"
	"html"
	"net/http"
	"strings"
)

// errorBody returns the proxy's own message in a form that the request's client shows to its user. Most show plain text.
func errorBody(r *http.Request, message string) (contentType, body string) {
	const code = "AccessDenied"
	dummy, isAWS := parseSignature(r.Header.Get("Authorization"))
	inXML := "<Error><Code>" + code + "</Code><Message>" + html.EscapeString(message) + "</Message></Error>"
	switch {
	case isAWS && dummy.scope.Service == "s3":
		return "application/xml", inXML
	case isAWS && dummy.scope.Service == "ec2":
		return "text/xml", "<Response><Errors>" + inXML + "</Errors></Response>"
	case isAWS && strings.Contains(r.Header.Get("Content-Type"), "x-www-form-urlencoded"):
		return "text/xml", "<ErrorResponse>" + inXML + "</ErrorResponse>"
	case isAWS || strings.Contains(r.Header.Get("Accept"), "git-lfs+json"):
		inJSON, _ := json.Marshal(map[string]string{"__type": code, "message": message}) // Plain values cannot fail.
		return "application/json", string(inJSON)
	}
	return "text/plain; charset=utf-8", message
}
